format: 1
extends: cpu
description: verlforge's CPU image with a wheel and a patched package of our own
wheels: [humanize]
native: [polyleven]
