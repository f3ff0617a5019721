# `gmpd check --print-defaults` lists every setting.
http: ":9464"
# Keep the pod's terminationGracePeriodSeconds 15 s longer, for stopping what is left and committing.
shutdown_grace: 30s
