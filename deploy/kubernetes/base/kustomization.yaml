# kubectl apply -k deploy/kubernetes/base
# The roles of compose.yaml. docs/kubernetes.md says what to do first, and what has not been run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scrimmage
resources: [namespace.yaml, roles.yaml, services.yaml, volumes.yaml, network.yaml]

# Name the images that you built and pushed.
images:
  - {name: scrimmage, newName: registry.invalid/scrimmage, newTag: latest}
  - {name: scrimmage-redis, newName: registry.invalid/scrimmage-redis, newTag: latest}

configMapGenerator:
  # Every container gets these. Add any of the settings in docs/operations.md.
  - name: settings
    literals:
      - SCRIMMAGE_STARTED_BY=kubernetes
      - SCRIMMAGE_ALLOWED_HOSTS=gateway
      - SCRIMMAGE_ARCHIVE=/archive

secretGenerator:
  # You write this file, with SCRIMMAGE_TOKEN and REDIS_PASSWORD. There are no defaults.
  - name: scrimmage
    envs: [secrets.env]
    options: {disableNameSuffixHash: true}
