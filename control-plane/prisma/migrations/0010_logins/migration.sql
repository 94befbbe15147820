-- CreateTable
CREATE TABLE "login" (
    "sha256" TEXT NOT NULL,
    "code_sha256" TEXT NOT NULL,
    "label" TEXT NOT NULL,
    "address" TEXT NOT NULL,
    "session" TEXT,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "login_pkey" PRIMARY KEY ("sha256")
);

-- CreateIndex
CREATE UNIQUE INDEX "login_code_sha256_key" ON "login"("code_sha256");
