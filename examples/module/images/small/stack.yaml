format: 1
description: Python on Debian, with a wheel and a patched native package
vendor: cpu
apt:
  suites: [trixie]
wheels: [humanize]
native: [polyleven]
