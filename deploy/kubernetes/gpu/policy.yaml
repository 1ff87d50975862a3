apiVersion: apps/v1
kind: Deployment
metadata: {name: policy, namespace: scrimmage}
spec:
  # The cluster may have no spare GPU for a new pod until an old one has stopped.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: policy
          image: scrimmage-gpu
          args: [serve, policy, --device, cuda, --health-file, /tmp/heartbeat]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
