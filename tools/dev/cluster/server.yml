# BuildGrid's settings. The folder /state is private to one run of the cluster.
server:
  - !channel
    address: 127.0.0.1:$port
    insecure-mode: true
grpc-server-options:
  grpc.so_reuseport: 0  # Otherwise two clusters could share a port, and each get half of the calls.
authorization:
  method: none
monitoring:
  enabled: false
# Each action that waits or runs holds a thread.
thread-pool-size: 1000
connections:
  - !sql-connection &database
    connection-string: $database
    pool-size: 10
    max-overflow: 40
    pool-timeout: 120
    connection-timeout: 60
    lock-timeout: 60
storages:
  - !disk-storage &blobs
    path: /state/blobs
caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 1000000
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *blobs
    action-cache: *results
    # A silent worker's action goes to another one after this many seconds.
    bot-session-keepalive-timeout: 20
    session-expiry-timer-interval: 2
    max-execution-timeout: 86400  # A package with no shards may compile for hours.
    poll-interval: 0.2
    bot-poll-interval: 0.2
    assigners:
      - !priority-age-assigner
        interval: 0.2
        failure-backoff: 0.2
        jitter-factor: 0.1
instances:
  - name: ""
    services:
      - !action-cache
        cache: *results
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs
