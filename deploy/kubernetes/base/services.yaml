apiVersion: v1
kind: Service
metadata: {name: store}
spec:
  selector: {role: store}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: Service
metadata: {name: bus}
spec:
  selector: {role: bus}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {role: gateway}
  ports: [{port: 7860}]
