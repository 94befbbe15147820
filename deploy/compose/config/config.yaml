# The control plane's configuration: see docs/configuration.md. Paths are relative to this folder.
# With no providers or routes, it makes two routes for the first provider's key that server.env sets.
version: 1
