# MongoDB and Redis are yours to provide. docs/fleet/own-servers.md shows how to make the two secrets,
# callboard-server and callboard-worker, and the optional ConfigMap callboard-ca.
apiVersion: v1
kind: ConfigMap
metadata:
  name: callboard
data:
  CALLBOARD_URL: http://callboard-web:1470
  CALLBOARD_DRAIN_DEADLINE: "300"
  # CALLBOARD_CA_FILE: /etc/callboard/tls/ca.pem
