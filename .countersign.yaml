# No dependency needs its install script, and Prisma's would download an engine that we do not use.
setup: npm ci --ignore-scripts
gates:
  # The build generates the Prisma client, which the type check reads.
  - npm run build
  - npx tsc
