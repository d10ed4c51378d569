# What jobs on a cluster expect. Each name is the same in Debian and in Ubuntu.
format: 1
debs:
  - openssh-client
  - wget
  # NCCL, RCCL and NVSHMEM open libibverbs and libmlx5 by name. Without them, they fall back to TCP.
  - ibverbs-providers
  - ibverbs-utils  # ibv_devinfo shows whether the container sees the network cards.
  - libnuma1
  - rdmacm-utils  # It brings librdmacm, whose own package name differs between releases.
