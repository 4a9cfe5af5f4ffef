# YouCook2's search, with the PDVC settings for ActivityNet Captions.
extends: [youcook2/sweep-losses, activitynet/pdvc]
name: activitynet-pdvc-losses
