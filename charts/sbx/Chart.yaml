apiVersion: v2
name: sbx
description: A team's shared sbx daemon, which runs each sandbox as a pod
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
