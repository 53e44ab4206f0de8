schemaVersion: "2"
kind: mixin
name: team
permissions:
  network:
    allow: [api.example.test]
credentials:
  - service: tracker
    apiKey:
      name: TRACKER_TOKEN
      inject:
        - {domain: api.example.test, scheme: bearer}
setup:
  install:
    - command: "echo \e[2J hello"
