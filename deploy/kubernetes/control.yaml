apiVersion: apps/v1
kind: Deployment
metadata:
  name: callboard-control
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: control}
  template:
    metadata:
      labels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: control}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would be variables named CALLBOARD_*
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: ca, configMap: {name: callboard-ca, optional: true}}
      containers:
        - name: control
          image: callboard
          imagePullPolicy: IfNotPresent
          args: [control]
          envFrom:
            - configMapRef: {name: callboard}
            - secretRef: {name: callboard-server}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /etc/callboard/tls, readOnly: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: callboard-beat
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: beat}
  template:
    metadata:
      labels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: beat}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would be variables named CALLBOARD_*
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: ca, configMap: {name: callboard-ca, optional: true}}
      containers:
        - name: beat
          image: callboard
          imagePullPolicy: IfNotPresent
          args: [beat]
          envFrom:
            - configMapRef: {name: callboard}
            - secretRef: {name: callboard-server}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /etc/callboard/tls, readOnly: true}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
