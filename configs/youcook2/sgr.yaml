# The paper uses one set of settings for both sets. These videos last about five minutes.
extends: activitynet/sgr
name: youcook2-sgr
model:
  snippet_seconds: 2
  max_snippets: 300
