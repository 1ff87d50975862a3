apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: env}
spec:
  scaleTargetRef: {name: env}
  minReplicaCount: 0
  maxReplicaCount: 64
  pollingInterval: 5
  cooldownPeriod: 300
  triggers:
    # Any job, session or call starts the first worker, and keeps it.
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: gateway}
      metadata:
        url: http://gateway.scrimmage.svc:7860/metrics
        authMode: bearer
        format: prometheus
        valueLocation: scrimmage_demand{role="env"}
        targetValue: "1000"
    # Further workers come while each would have more than 16 shards to play.
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: gateway}
      metadata:
        url: http://gateway.scrimmage.svc:7860/metrics
        authMode: bearer
        format: prometheus
        valueLocation: scrimmage_queue_length{queue="shards"}
        targetValue: "16"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: policy}
spec:
  scaleTargetRef: {name: policy}
  minReplicaCount: 0
  maxReplicaCount: 8
  pollingInterval: 5
  cooldownPeriod: 300
  triggers:
    # Any job, session or call starts the first worker, and keeps it.
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: gateway}
      metadata:
        url: http://gateway.scrimmage.svc:7860/metrics
        authMode: bearer
        format: prometheus
        valueLocation: scrimmage_demand{role="policy"}
        targetValue: "1000"
    # Further workers come while those that run are busy more than 60% of the time.
    - type: metrics-api
      metricType: Value
      authenticationRef: {name: gateway}
      metadata:
        url: http://gateway.scrimmage.svc:7860/metrics
        authMode: bearer
        format: prometheus
        valueLocation: scrimmage_busy_ratio{role="policy"}
        targetValue: "0.6"
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: gateway}
spec:
  secretTargetRef: [{parameter: token, name: scrimmage, key: SCRIMMAGE_TOKEN}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: keda}
spec:
  podSelector: {matchLabels: {role: gateway}}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}}]
      ports: [{port: 7860}]
