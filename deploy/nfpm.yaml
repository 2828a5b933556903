name: yarngate
arch: ${ARCH}
version: ${NUMBER}
description: A gateway in front of Apache Hadoop YARN clusters of mixed releases
maintainer: The yarngate project
license: Apache-2.0
section: net
contents:
  - {src: "${TREE}/yarngate*", dst: /usr/bin/, expand: true, file_info: {mode: 0755}}
  - {src: deploy/yarngate.service, dst: /usr/lib/systemd/system/yarngate.service}
  # It may come to hold a database's password.
  - {src: deploy/yarngate.yaml, dst: /etc/yarngate/yarngate.yaml, type: "config|noreplace", file_info: {mode: 0640, group: yarngate}}
  # `state restore` needs it before the first start.
  - {dst: /var/lib/yarngate, type: dir, file_info: {mode: 0700, owner: yarngate, group: yarngate}}
  - {src: deploy/grafana-dashboard.json, dst: /usr/share/yarngate/grafana-dashboard.json}
  - {src: deploy/alerts.yaml, dst: /usr/share/yarngate/alerts.yaml}
  - {src: LICENSE, dst: /usr/share/doc/yarngate/LICENSE}
  - {src: NOTICE, dst: /usr/share/doc/yarngate/NOTICE}
scripts:
  preinstall: deploy/preinstall.sh
  postinstall: deploy/postinstall.sh
  preremove: deploy/preremove.sh
