apiVersion: apps/v1
kind: Deployment
metadata:
  name: callboard-web
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: web}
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
        - name: web
          image: callboard
          imagePullPolicy: IfNotPresent
          args: [web, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: callboard}
            - secretRef: {name: callboard-server}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /etc/callboard/tls, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 1470}
          # Web waits for MongoDB, and upgrades its format, before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          # Not /readyz: without Redis every pod would leave the Service, yet grading still works.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}  # until the Service has stopped sending requests
---
apiVersion: v1
kind: Service
metadata:
  name: callboard-web
spec:
  selector: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 1470, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callboard-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: web}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: callboard
  # What deploy/nginx/callboard.conf sets. Another controller needs the same in its own words.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3700"
spec:
  tls:
    - {hosts: [callboard.example.edu], secretName: callboard-tls}
  rules:
    - host: callboard.example.edu
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: callboard-web, port: {name: http}}
