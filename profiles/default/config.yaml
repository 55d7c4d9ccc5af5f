# Snakemake loads this by itself.

# The default scheduler takes minutes for a few thousand jobs.
scheduler: greedy
# One failing trial does not stop the others.
keep-going: true
# Every write is atomic, so a file that exists is whole, even if its job was killed afterwards.
ignore-incomplete: true
# --report overlooks that setting, and without this one would refuse after a kill.
rerun-incomplete: true
# Manifests decide what is outdated, and Snakemake sees that as an updated settings file. The other
# triggers would only add needless reruns.
rerun-triggers: [mtime]
# One progress bar. --logger-trigdesign-full shows Snakemake's own output instead.
logger: [trigdesign]
