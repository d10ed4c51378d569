format: 1
debs: [wget]
