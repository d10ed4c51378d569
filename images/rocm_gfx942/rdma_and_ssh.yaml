# The rest of ../shared/cluster_tools.yaml, which says why each deb is there.
format: 1
debs:
  - openssh-client
  - ibverbs-providers
  - ibverbs-utils
  - libnuma1
  - rdmacm-utils
  - systemd-standalone-sysusers  # In sid they need it to add their groups, or else all of systemd.
