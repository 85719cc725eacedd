persistence: false
