// The console in Chromium, on a real server with real containers, a real OpenID provider and a mock of GitHub.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { launchBrowser, ticketFor } from "../../scripts/lib/browser.mjs";
import { approve, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { expectUsable, watchedPage } from "../support/browser.js";
import { register } from "../support/delivery.js";
import { Embedded, HOLD, script } from "../support/deployments.js";
import { GitHubMock } from "../support/forge-mocks.js";
import { startOidc } from "../support/oidc.js";
import { agreeable, reviewingConfig } from "../support/reviewing.js";

const FILES = {
  "src/add.js": "export const add = (a, b) => a - b;\n",
  "run.sh": "echo run\n",
  "old.txt": "It moves\n",
  ".countersign.yaml": "gates: [cat src/add.js]\n",
};
const writes = (body) => `echo 'export const add = (a, b) => ${body};' >src/add.js`;

const HOSTILE = "<img src=x onerror=alert(1)>\u001b[31m\u202eevil";
const SPELT_OUT = "<img src=x onerror=alert(1)><U+001B>[31m<U+202E>evil";

let cs, forge, oidc, provider, browser, app, url, page;
const faults = [];

beforeAll(async () => {
  [forge, oidc, provider, browser] = await Promise.all([
    new GitHubMock().start(),
    startOidc({ approver: { groups: ["reviewers"] }, outsider: { groups: [] } }),
    startProvider(agreeable),
    launchBrowser(),
  ]);
  const { env, config } = reviewingConfig(provider, {
    forges: { hosts: [{ url: forge.url, kind: "github" }] },
    oidc: { ...oidc.config, groups: { reviewers: "approver" } },
    budgets: [{ per: "team", every: "month", usd: 100 }],
  });
  cs = await Embedded.start({ env: { ...env, ...oidc.env }, config });
  url = cs.server.server().url;
  app = await register(cs, forge, "app", FILES);
  page = await watchedPage(browser, [url, oidc.issuer], faults);
});

afterEach(() => {
  provider.script = agreeable;
  expect(faults.splice(0)).toEqual([]);
});

afterAll(async () => {
  await browser?.close();
  await cs?.remove();
  await oidc?.stop();
  forge?.stop();
  provider?.close();
});

const api = async (path, json?, token?) => (await cs.api(path, { json, token })).json();
const button = (name) => page.getByRole("button", { name, exact: true });
const link = (name) => page.getByRole("link", { name });
const sees = (text, within = "body") => page.locator(within).getByText(text).first().waitFor();
const open = async (path, token?) => {
  await page.goto("about:blank");
  await page.goto(await ticketFor(cs.server, path, token));
  await page.locator("main h1").waitFor();
};

async function signInElsewhere(token?) {
  const tab = await page.context().newPage();
  await tab.goto(await ticketFor(cs.server, "/device", token));
  await tab.getByLabel("The code in your terminal").waitFor();
  await tab.close();
}

async function start(task, { token = undefined, ...request } = {}) {
  const { snapshot } = await api("/remotes/app/snapshots", {}, token);
  const started = await api("/tasks", { snapshot, task, worker: "script", ...request }, token);
  expect(started.id, started.message).toBeDefined();
  return started.id;
}

async function atRest(id) {
  await (await cs.api(`/tasks/${id}/events`)).text();
  return api(`/tasks/${id}`);
}

async function person(name, role) {
  await api("/users", { name, grants: [{ repository: "app", role }] });
  return (await api("/tokens", { kind: "user", name })).token;
}

test("the server gives the shell for any page, caches assets, and keeps the API's 404s", async () => {
  const shell = await fetch(`${url}/tasks/anything`);
  expect(Object.fromEntries(shell.headers)).toMatchObject({
    "cache-control": "no-store",
    "content-security-policy": expect.stringContaining("default-src 'none'"),
  });
  const asset = await fetch(url + /\/assets\/main-\w+\.js/.exec(await shell.text())[0]);
  expect([asset.status, asset.headers.get("cache-control")]).toEqual([200, "public, max-age=31536000, immutable"]);
  await asset.arrayBuffer();
  for (const path of ["/v1/nothing", "/v1", "/assets/nothing.js", "/.well-known/anything"]) {
    const reply = await fetch(url + path);
    expect([path, reply.status, (await reply.json()).status]).toEqual([path, 404, "needs_context"]);
  }
  expect(Object.keys((await api("/openapi.json")).paths).filter((path) => !path.startsWith("/v1/"))).toEqual([]);
});

test("an approver signs in by SSO, starts a task, follows it, revises a line, approves and opens a pull request", async () => {
  const signIn = async (account) => {
    await link("Continue with Test provider").click();
    await page.getByLabel("Account", { exact: true }).fill(account);
    await button("Sign in").click();
  };
  await page.goto(`${url}/`);
  await signIn("outsider");
  await sees("None of your groups has a role here");
  await expectUsable(page);
  await page.goto(`${url}/new`);
  await signIn("approver");

  await page.getByLabel("Goal").fill(`Make add add\n${script(`${HOLD}; ${writes("a * b")}`)}`);
  await page.getByText("Worker, review and budget").click();
  await page.getByLabel("Worker route").fill("script");
  await expectUsable(page);
  await button("Start the task").click();
  await sees(/^started$/, ".log");
  const id = page.url().split("/").at(-1);
  expect(await api(`/tasks/${id}`)).toMatchObject({ state: "running", created_by: { name: "approver" } });
  await expectUsable(page);
  await cs.release(button("Approve").waitFor());

  await page.getByRole("button", { name: "Comment on src/add.js:1 (removed)" }).focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  const comment = `That multiplies. ${script(`cat /tmp/packet; ${writes("a + b")}`)}`;
  await page.getByLabel("Comment", { exact: true }).fill(comment);
  await page.keyboard.press("Control+Enter");
  await sees("Not sent yet");
  await page.reload();
  await sees("That multiplies.", ".comment");
  await page.locator(".hljs-keyword").first().waitFor();
  await expectUsable(page);
  await button("Request changes").click();
  await button("Send to the worker").click();

  await sees("a + b", ".line.added");
  expect(await page.locator(".comment").count()).toBe(0);
  await cs.logged(id, "On src/add.js:1");
  await cs.logged(id, "> export const add = (a, b) => a * b;");
  await button("Approve").click();
  await sees(`countersign apply ${id}`);

  await link("Receipt").click();
  await sees("approver (a person");
  await expectUsable(page);
  const [download] = await Promise.all([page.waitForEvent("download"), link("Download").click()]);
  const receipt = join(cs.caller.folder, "receipt.json");
  await download.saveAs(receipt);
  expect(JSON.parse(readFileSync(receipt, "utf8"))).toEqual(await api(`/tasks/${id}/receipt`));

  await button("Open a pull request").click();
  await button("Push").click();
  await link("Pull request #1").waitFor();
  expect(app.git("show", `countersign/${id}:src/add.js`)).toBe("export const add = (a, b) => a + b;");
  expect(await cs.json(["verify", receipt])).toMatchObject({ code: 0 });

  await link("Attempts").click();
  await sees("Attempt 2 on script");
  await expectUsable(page);
  await link("Read delta 1").click();
  await sees("a * b", ".line.added");
});

test("a page that has gone stale cannot approve newer bytes", async () => {
  const { id, binding } = await atRest(await start({ goal: `Go stale\n${script(writes("1"))}` }));
  await open(`/tasks/${id}`);
  await sees("=> 1;", ".line.added");

  // The page hears nothing of the revision, as if its network were down.
  await page.route("**/events", (route) => route.abort());
  await sees("This may be out of date");
  await api(`/tasks/${id}/revise`, { message: script(writes("2")) });
  const newer = await atRest(id);
  const [refusal] = await Promise.all([page.waitForResponse("**/approve"), button("Approve").click()]);
  expect(refusal.request().postDataJSON()).toEqual({ binding });
  expect(await refusal.json()).toMatchObject({ status: "approval_stale" });

  await page.unroute("**/events");
  await sees("A newer change has replaced this one");
  expect(await page.locator(".line.added").innerText()).toContain("=> 1;");
  expect(await button("Approve").count()).toBe(0);
  expect((await api(`/tasks/${id}`)).approvals).toEqual([]);

  await button("Show the newer change").click();
  await sees("=> 2;", ".line.added");
  // The second half of a double click lands on the button that has taken its place.
  const box = await button("Approve").boundingBox();
  await page.mouse.move(box.x + 9, box.y + 9);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  expect(await button("Approve").isEnabled()).toBe(true);
  expect((await api(`/tasks/${id}`)).approvals).toEqual([]);
  await button("Approve").click();
  await sees("Approved, and its receipt is signed");
  expect((await api(`/tasks/${id}`)).approval.binding).toBe(newer.binding);
});

test("markup and escapes stay text, every file is accounted for, and a long diff and log are windowed", async () => {
  provider.script = () => approve(`Fine. ${HOSTILE}`);
  const work = `printf '%s\\n' '${HOSTILE}' | tee '${HOSTILE}.js' >&2
    chmod +x run.sh; mv old.txt new.txt; printf 'a\\0b' >logo.png; : >empty; ln -s run.sh link
    seq 3000 | sed 's/^/row /' | tee zz.txt >&2; echo 'Done <b>here</b>'`;
  const task = { goal: `${HOSTILE}\n${script(work)}`, gates: [["echo", "<script>alert(2)</script>"]] };
  const { id, message, waiting_for } = await atRest(await start(task, { mode: "max" }));
  expect(waiting_for, message).toBe("approval");
  await open(`/tasks/${id}`);

  await sees(SPELT_OUT, "h1");
  await sees(`${SPELT_OUT}.js`, ".file-head");
  await sees(SPELT_OUT, ".line.added");
  await sees("Flagged: invisible text", ".line + .finding");
  await page.getByText("Plan check", { exact: true }).last().click();
  await sees("Fine. <img src=x onerror=alert(1)>");
  await page.locator("summary", { hasText: "alert(2)" }).click();
  await sees("<script>alert(2)</script>", ".output");
  expect(await page.locator(".index button").allTextContents()).toEqual([
    `${SPELT_OUT}.jsadded+1 −0`,
    "emptyadded+0 −0",
    "linkadded, symbolic link+1 −0",
    "logo.pngadded, binary+0 −0",
    "new.txtrenamed from old.txt+0 −0",
    "run.shplain file → executable+0 −0",
    "zz.txtadded+3,000 −0",
  ]);
  const expectInert = async () => {
    expect(await page.locator("body :is(img, script, b)").count()).toBe(0);
    expect((await page.title()) + (await page.locator("body").textContent())).not.toMatch(/[^\P{Cc}\t\n]|\u202e/u);
  };
  await expectInert();

  await page.keyboard.press("End");
  await sees("row 3000", ".line.added");
  expect(await page.locator(".line").count()).toBeLessThan(700);

  await link("Activity").click();
  await sees("row 3000", ".log");
  expect(await page.locator(".step").count()).toBeLessThan(700);
  await page.getByRole("group", { name: "Log" }).press("Home");
  await sees("<img src=x onerror=alert(1)>", ".log");
  await expectInert();

  await link("Models").click();
  await sees("Reviewer", "td");
  await expectUsable(page);
  await link("Inbox").click();
  await sees(SPELT_OUT, ".task-row");
  await expectInert();
  await expectUsable(page);

  await open(`/tasks/${id}`, await person("colleague", "approver"));
  await sees("The verdict of its lead, owner");
  await button("Request changes").waitFor();
  expect(await button("Approve").count()).toBe(0);
});

test("a member answers a question, learns why their approval is not enough, and cancels", async () => {
  const token = await person("developer", "member");
  const id = await start({ goal: `Ask first\n${script("echo 'NEEDS_CONTEXT: Which sign?'")}` }, { token });
  await page.context().clearCookies();
  await page.goto(`${url}/tasks/${id}`);
  await page.getByLabel("API token").fill(token);
  await button("Sign in").click();

  await sees("Which sign?", ".notice");
  await sees("asked", ".timeline");
  expect(await page.locator(".bar").count()).toBe(0);
  await page.getByLabel("Your answer").fill(script(writes("a + b")));
  await signInElsewhere();
  await button("Send the answer").click();
  await sees("Another tab has signed in as owner, so nothing was sent");
  await signInElsewhere(token);
  await button("Send the answer").click();
  await button("Approve").click();
  await sees("Your approval is recorded");
  await sees("with the role approver");
  await button("Cancel task").click();
  await expectUsable(page);
  await button("Stop it for good").click();
  await sees("Cancelled", ".byline");
  expect(await api(`/tasks/${id}`)).toMatchObject({ status: "cancelled" });

  await page.context().clearCookies();
  await sees("Your session has ended");
  expect(page.url()).toBe(`${url}/tasks/${id}`);
});

test("a ticket signs in once and leaves the address, and a viewer is offered nothing to decide", async () => {
  const id = (await api("/tasks?state=waiting")).tasks[0].id;
  const ticket = await ticketFor(cs.server, `/tasks/${id}`, await person("watcher", "viewer"));
  await page.goto("about:blank");
  await page.goto(ticket);
  await page.locator(".line").first().waitFor();
  expect(page.url()).toBe(`${url}/tasks/${id}`);
  expect(await page.locator(".bar, .add-comment, .page-head button, .new-task").count()).toBe(0);

  await page.route("**/v1/ledger?*", (route) => route.abort());
  await link("Audit").click();
  await sees("The server cannot be reached");
  await page.unroute("**/v1/ledger?*");
  await sees(id, ".entry");
  expect(await button("Verify the chain").count()).toBe(0);

  await page.goto(`${url}/tasks/00000000`);
  await sees("No one task goes by 00000000");
  await page.goto(`${url}/tasks/no-id`);
  await sees("No one task goes by no-id");
  await button("Account of watcher").click();
  await button("Sign out").click();
  await button("Sign in").waitFor();
  await page.goto(ticket);
  await sees("That link has been used");
});

test("a subtask's question is answered, tasks are searched and show their trees, an answer shows its claims, and the other pages work from the keyboard", async () => {
  const claim = { text: "It subtracts", citations: [{ path: "src/add.js", line: 1, quote: "a - b" }] };
  const answer = JSON.stringify({ summary: "One fault.", claims: [claim], incomplete: [] });
  const tasks = [
    { name: "survey", kind: "scout", goal: `Survey arithmetic\n${script("echo 'NEEDS_CONTEXT: How far?'")}` },
  ];
  const id = await start({ goal: "Look around" }, { batch: { tasks } });
  await open("/");
  await page.locator("section", { hasText: "Questions" }).getByText("Look around").click();
  await sees("How far?", ".notice");
  await page.getByLabel("Your answer").fill(script(`echo '${answer}'`));
  await button("Send the answer").click();
  await sees("Passed", ".tree");
  await atRest(id);
  const go = async (key, text) => {
    await page.keyboard.type(`g${key}`);
    await sees(text, "main");
    await expectUsable(page);
  };

  await go("t", "Go stale");
  await button("1 subtask").click();
  await sees("survey", ".tree");
  await expectUsable(page);
  await page.keyboard.press("/");
  await page.keyboard.type("arithmetic");
  await expect.poll(() => page.locator(".task-row a").allInnerTexts()).toEqual(["Survey arithmetic"]);
  expect(page.url()).toBe(`${url}/tasks?q=arithmetic`);
  await link("Survey arithmetic").click();
  await sees("It subtracts");
  await sees("Citations checked");
  await expectUsable(page);

  await go("s", "The team");
  await expect.poll(() => page.locator("canvas[width]").count()).toBe(4);
  await sees("approver", "[aria-label='Spend by user']");
  await go("f", "Healthy");
  await sees("embedded", "[aria-label=Runners]");
  await go("a", "signed_in");
  await link("Older").click();
  await link("Newest").waitFor();
  await link("Approvals").click();
  await expect.poll(() => page.locator(".entry summary code").first().innerText()).toBe("approved");
  await page.getByRole("searchbox").fill("pushed");
  await expect
    .poll(() => page.locator(".entry summary").allInnerTexts())
    .toEqual([expect.stringMatching(/pushed\s+approver/)]);
  await button("Verify the chain").click();
  await sees("The chain is whole");

  await button("Use the dark theme").click();
  await page.goto(`${url}/device`);
  await page.locator("html[data-theme=dark]").waitFor();
  await button("Use the light theme").click();
  await page.getByLabel("The code in your terminal").fill("WRONG");
  await button("Sign the terminal in").click();
  await page.getByRole("alert").waitFor();
  await expectUsable(page);
  const { code, secret } = await api("/logins", { host: "laptop" }, "");
  await page.getByLabel("The code in your terminal").fill(code);
  await button("Sign the terminal in").click();
  await sees("The terminal is signed in");
  const { token } = await api("/logins/token", { secret }, "");
  expect(await api("/me", undefined, token ?? "")).toMatchObject({ name: "owner" });
});
