#!/bin/sh
getent passwd yarngate >/dev/null ||
	useradd --system --user-group --home-dir /var/lib/yarngate --no-create-home --shell /usr/sbin/nologin yarngate
