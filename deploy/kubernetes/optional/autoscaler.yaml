# Grows and shrinks the workers with the queue. Take `replicas` out of workers.yaml first, or each
# `kubectl apply` sets it back. A pod that is taken away drains, within its grace period.
#
# It needs the metric in Kubernetes' external metrics API. Every web pod gives the same figures, so
# with prometheus-adapter the rule is:
#   externalRules:
#     - seriesQuery: callboard_slots_wanted
#       resources: {overrides: {namespace: {resource: namespace}}}
#       metricsQuery: max by (pool) (<<.Series>>{<<.LabelMatchers>>})
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: callboard-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: callboard-worker}
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric: {name: callboard_slots_wanted}  # the sum of all pools
        target: {type: AverageValue, averageValue: "2"}  # a pod's --slots
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
