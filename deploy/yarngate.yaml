# Every key: docs/configuration.md. Try a change with `yarngate check -c FILE`, and apply it with `systemctl reload yarngate`.
listen: 127.0.0.1:8032  # 0.0.0.0:8032 lets clients and nodes on other hosts in
state: /var/lib/yarngate
# staging: hdfs://namenode:8020/yarngate  # nodes then take the relay from there, and not from the gateway
clusters:
  - name: main
    web: [http://resourcemanager.example.com:8088]
