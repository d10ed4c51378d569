format: 1
extends: cpu
description: verlforge's CPU image with a wheel, a patched package and the team's reward code
wheels: [humanize]
native: [polyleven, //rewards]
