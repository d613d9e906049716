# A site on port 8080, limited by ratelimitd. traefik.yml loads this file.
# While the daemon is down visitors get 500; to let them in, swap the "closed" line for the "open"
# ones, here and in traefik.yml.

http:
  middlewares:
    ratelimit:
      forwardAuth:
        address: http://127.0.0.1:8429/v1/gate/site #closed
        #open address: http://127.0.0.1:8430/v1/gate/site
        trustForwardHeader: false
        maxResponseBodySize: 65536

  routers:
    site:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [ratelimit]
      service: backend
    #open gate:
    #open   entryPoints: [gate]
    #open   rule: PathPrefix(`/v1/gate/`)
    #open   service: ratelimitd-or-allow

  services:
    backend:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    # ForwardAuth cannot fail open, so it asks Traefik itself, whose ping answers 200 in the
    # daemon's place. Only the health check switches to it, so no visitor's request can.
    #open ratelimitd-or-allow:
    #open   failover:
    #open     service: ratelimitd
    #open     fallback: ping@internal
    #open ratelimitd:
    #open   loadBalancer:
    #open     servers:
    #open       - url: http://127.0.0.1:8429
    #open     healthCheck: {path: /healthz, interval: 1s, timeout: 2s}
