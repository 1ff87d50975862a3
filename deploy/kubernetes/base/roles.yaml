# One workload for each service of compose.yaml. They form one list, so that they can share anchors.
# None gives `replicas`, so applying this again does not undo `kubectl scale` or an autoscaler.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: store}
    spec:
      serviceName: store
      selector: {matchLabels: {role: store}}
      template:
        metadata:
          labels: {role: store, mounts: store}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            # The pod's first process then reaps orphans, as Compose's `init` does.
            shareProcessNamespace: true
            securityContext:
              runAsNonRoot: true
              runAsUser: 10001
              runAsGroup: 10001
              fsGroup: 10001
              fsGroupChangePolicy: OnRootMismatch
              seccompProfile: {type: RuntimeDefault}
          # Gateways flush the store's file before they acknowledge a change, so they mount its
          # volume too, and must be on the same node.
          affinity: &beside-the-store
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - labelSelector: {matchLabels: {mounts: store}}
                  topologyKey: kubernetes.io/hostname
          containers:
            - <<: &redis
                image: scrimmage-redis
                securityContext: &unprivileged
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                ports: [{containerPort: 6379}]
                envFrom: [&settings {configMapRef: {name: settings}}]
                env:
                  - {name: TCP_PORT, value: "6379"}
                  - name: REDISCLI_AUTH
                    valueFrom: &password {secretKeyRef: {name: scrimmage, key: REDIS_PASSWORD}}
                startupProbe:
                  exec: &ping {command: [sh, -c, "redis-cli -s /tmp/redis ping | grep -q PONG"]}
                  periodSeconds: 2
                  timeoutSeconds: 5
                  failureThreshold: 150
                readinessProbe: {exec: *ping, timeoutSeconds: 5}
                livenessProbe: {exec: *ping, timeoutSeconds: 5, failureThreshold: 12}
              name: store
              args: [store, --appendonly, "yes", --aof-use-rdb-preamble, "no", --requirepass, $(REDISCLI_AUTH)]
              # Redis may fill half of the limit.
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts:
                - &sockets-mount {name: sockets, mountPath: /sockets}
                - {name: store, mountPath: /data}
          volumes:
            - &sockets-volume {name: sockets, emptyDir: {}}
            - &store-volume {name: store, persistentVolumeClaim: {claimName: store}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: bus}
    spec:
      # Two buses behind one address would part env workers from policy workers.
      strategy: {type: Recreate}
      selector: {matchLabels: {role: bus}}
      template:
        metadata:
          labels: {role: bus}
        spec:
          <<: *pod
          containers:
            - <<: *redis
              name: bus
              args: [bus, --appendonly, "no", --requirepass, $(REDISCLI_AUTH)]
              resources:
                requests: {cpu: "1", memory: 1Gi}
                limits: {memory: 2Gi}
              volumeMounts: [*sockets-mount]
          volumes: [*sockets-volume]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: env}
    spec:
      selector: {matchLabels: {role: env}}
      template:
        metadata:
          labels: {role: env}
        spec:
          <<: *pod
          containers:
            - <<: &worker
                image: scrimmage
                securityContext: *unprivileged
                env:
                  - &worker-password {name: REDIS_PASSWORD, valueFrom: *password}
                  - &store-url {name: SCRIMMAGE_REDIS, value: "redis://:$(REDIS_PASSWORD)@store:6379"}
                  - &bus-url {name: SCRIMMAGE_BUS, value: "redis://:$(REDIS_PASSWORD)@bus:6379"}
                # Each heartbeat that reaches the store touches the file.
                startupProbe:
                  exec: &heartbeat
                    command: [sh, -c, "test $(($(date +%s) - $(stat -c %Y /tmp/heartbeat))) -lt 15"]
                  periodSeconds: 3
                  timeoutSeconds: 5
                  failureThreshold: 40
                readinessProbe: {exec: *heartbeat, timeoutSeconds: 5}
                # Workers wait for a store that restarts, so only five silent minutes restart them.
                livenessProbe: {exec: *heartbeat, timeoutSeconds: 5, failureThreshold: 30}
              name: env
              args: [serve, env, --health-file, /tmp/heartbeat]
              envFrom: [*settings, {secretRef: {name: plugins, optional: true}}]
              resources:
                requests: {cpu: "1", memory: 1Gi}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: policy}
    spec:
      selector: {matchLabels: {role: policy}}
      template:
        metadata:
          labels: {role: policy}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              name: policy
              args: [serve, policy, --health-file, /tmp/heartbeat]
              envFrom: [*settings, {secretRef: {name: models, optional: true}}]
              resources:
                requests: {cpu: "1", memory: 1Gi}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: grader}
    spec:
      # A new pod on another node could not attach the archive's volume while the old one has it.
      strategy: {type: Recreate}
      selector: {matchLabels: {role: grader}}
      template:
        metadata:
          labels: {role: grader}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              name: grader
              args: [serve, grader, --health-file, /tmp/heartbeat]
              envFrom: [*settings, {secretRef: {name: archive, optional: true}}]
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              volumeMounts: [{name: archive, mountPath: /archive}]
          volumes: [{name: archive, persistentVolumeClaim: {claimName: archive}}]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: gateway}
    spec:
      selector: {matchLabels: {role: gateway}}
      template:
        metadata:
          labels: {role: gateway, mounts: store}
        spec:
          <<: *pod
          affinity: *beside-the-store
          containers:
            - <<: *worker
              name: gateway
              args: [serve, gateway, --host, 0.0.0.0, --health-file, /tmp/heartbeat, --public-url, "http://127.0.0.1:7860"]
              ports: [{containerPort: 7860}]
              envFrom: [*settings]
              env:
                - *worker-password
                - *store-url
                - *bus-url
                - {name: SCRIMMAGE_STORE_FOLDER, value: /store}
                - name: SCRIMMAGE_TOKEN
                  valueFrom: {secretKeyRef: {name: scrimmage, key: SCRIMMAGE_TOKEN}}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
              volumeMounts: [{name: store, mountPath: /store, readOnly: true}]
          volumes: [*store-volume]
