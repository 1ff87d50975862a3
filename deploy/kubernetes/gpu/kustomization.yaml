# kubectl apply -k deploy/kubernetes/gpu
# Gives each policy worker a GPU, as compose.gpu.yaml does. It needs NVIDIA's device plug-in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches: [{path: policy.yaml}]
images:
  - {name: scrimmage-gpu, newName: registry.invalid/scrimmage-gpu, newTag: latest}
