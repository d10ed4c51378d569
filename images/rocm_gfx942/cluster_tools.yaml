format: 1
include: [../shared/cluster_tools.yaml]
debs: [systemd-standalone-sysusers]  # In sid, these tools would otherwise bring all of systemd.
