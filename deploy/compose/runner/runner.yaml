# A runner reads only this section: see docs/configuration.md.
runner:
  slots: 4
