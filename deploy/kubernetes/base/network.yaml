# Nothing reaches a pod in this namespace, except as the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis}
spec:
  podSelector:
    matchExpressions: [{key: role, operator: In, values: [store, bus]}]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: role, operator: In, values: [gateway, env, policy, grader]}]
      ports: [{port: 6379}]
---
# kubectl label namespace NAME scrimmage-client=true
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector: {matchLabels: {role: gateway}}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {scrimmage-client: "true"}}}]
      ports: [{port: 7860}]
