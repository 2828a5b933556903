# Every key: docs/configuration.md. Try a change with `yarngate check -c FILE`, and apply it with `systemctl reload yarngate`.
listen: 127.0.0.1:8032  # 0.0.0.0:8032 lets other hosts in
state: /var/lib/yarngate
# staging: hdfs://namenode:8020/yarngate  # lets application masters run on other releases
clusters:
  - name: main
    rpc: [resourcemanager.example.com:8032]
    web: [http://resourcemanager.example.com:8088]
