format: 1
extends: rocm
architectures: [gfx950]
