#!/bin/sh
# A running gateway is left alone, since an upgrade may have steps that come before its restart.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
