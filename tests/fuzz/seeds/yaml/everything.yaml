# A little of each kind.
procs: auto
pacing: no
rounding: down
memory_limit: 512Mi
retention: "7d"
http: :9090
allow_exec: true
plugin_dirs: [/opt/plugins, ./more]
queues:
  slow: {concurrency: 2, rate: 6/min, weight: 50}
schedules:
  nightly:
    cron: "30 2 * * *"
    type: exec
    args:
      - echo
      - |
        café
    cpus: 1500m
    env: {A: b}
plugins:
  mail: &mail
    smtp: {port: !!str 25, to: [a, b]}
    key_file: mail.key
