# YouCook2's search, with the PDVC settings for ActivityNet Captions.
extends: [youcook2/sweep-tuners, activitynet/pdvc]
name: activitynet-tuned-pdvc
tuner:
  extends: activitynet/tuner
