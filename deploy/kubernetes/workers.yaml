# A StatefulSet, so that an evicted worker returns with its id, and with the key in its folder that
# takes that id back at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: callboard-worker
spec:
  replicas: 3
  serviceName: callboard-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 330  # CALLBOARD_DRAIN_DEADLINE, and time to sign off
      automountServiceAccountToken: false
      enableServiceLinks: false
      # bubblewrap makes namespaces and mounts /proc. That takes the three `Unconfined` and
      # `Unmasked` below, and they take a pod with its own user namespace (Kubernetes 1.33).
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
      volumes:
        - {name: ca, configMap: {name: callboard-ca, optional: true}}
      containers:
        - name: worker
          image: callboard-worker
          imagePullPolicy: IfNotPresent
          # It would otherwise count the node's cores and memory, not the pod's.
          args: [worker, start, $(POD), --dir, ., --slots, "2", --model-memory, 3g]
          workingDir: /var/lib/callboard
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - configMapRef: {name: callboard}
            - secretRef: {name: callboard-worker}
          volumeMounts:
            - {name: folder, mountPath: /var/lib/callboard}
            - {name: ca, mountPath: /etc/callboard/tls, readOnly: true}
          resources:
            requests: {cpu: "2", memory: 8Gi}  # 2g for each slot, the models, and the agent
            # One kill for memory ends the whole container, so the worker keeps its jobs below this.
            limits: {memory: 8Gi}
          securityContext:
            procMount: Unmasked
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # Alive while it tries to send heartbeats, so an outage of the API restarts no worker.
          livenessProbe:
            exec: {command: [sh, -c, "find heartbeat-tried -mmin -2 | grep -q ."]}
            initialDelaySeconds: 120
            periodSeconds: 30
            timeoutSeconds: 10
          # Ready once it has joined, so a rolling update goes one worker at a time.
          readinessProbe:
            exec: {command: [sh, -c, "find heartbeat-answered -mmin -1 | grep -q ."]}
            timeoutSeconds: 10
  volumeClaimTemplates:
    - metadata:
        name: folder
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# A StatefulSet must name one. Workers open no port.
apiVersion: v1
kind: Service
metadata:
  name: callboard-worker
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: worker}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callboard-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: callboard, app.kubernetes.io/component: worker}
