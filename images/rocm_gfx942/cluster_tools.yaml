# In sid, the ssh client and libibverbs fail to configure in a root, so this image has only wget.
format: 1
debs: [wget]
