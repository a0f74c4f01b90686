# Every node's HTTP address. These are the five machines of docs/deploy.md.
- targets: ["m1:8175", "m2:8175", "m3:8175"]
- targets: ["m1:8176", "m2:8176", "m3:8176"]
- targets: ["m4:8177", "m5:8177"]
