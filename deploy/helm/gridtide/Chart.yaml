apiVersion: v2
name: gridtide
description: A distributed stream processor for standing queries
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
