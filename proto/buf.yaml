version: v2
lint:
  use: [STANDARD, COMMENTS]
  # The services are Hone and Workers, and a call that gives a Record, a Job or a Token gives just that.
  except: [SERVICE_SUFFIX, RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]
