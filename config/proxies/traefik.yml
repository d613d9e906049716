# Traefik's static half of traefik-routes.yml: traefik --configFile traefik.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

providers:
  file:
    filename: /etc/traefik/traefik-routes.yml

entryPoints:
  web:
    address: ":8080"
  #open gate:
  #open   address: "127.0.0.1:8430"
  #open   forwardedHeaders:
  #open     trustedIPs: ["127.0.0.1"]
  #open     notAppendXForwardedFor: true

#open ping:
#open   manualRouting: true
