# kubectl apply -k deploy/kubernetes/keda
# KEDA scales the env and policy workers, from zero. To put them on GPUs too, name ../gpu below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scrimmage
resources: [../base, scaling.yaml]
configMapGenerator:
  # A request that needs a worker, such as an upload, waits this long for one to start.
  - name: settings
    behavior: merge
    literals: [SCRIMMAGE_WORKER_START_SECONDS=300]
