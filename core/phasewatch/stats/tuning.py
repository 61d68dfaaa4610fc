"""The tuned constants of verdicts and steps, each with its reason. docs/method.md uses them.

Chances are one-sided. Sizes are shares, or their logarithms, which are nearly the same.
"""

import math

# The false-alarm budget of a case is split by Bonferroni's rule, with these weights.
BUDGET_OF_FIGURES = 0.1  # taken first, where the case has memory or reported figures
BUDGET_OF_TOTAL = 0.1  # the total is noisier than a phase, so little is gained by more
BUDGET_OF_COMMON_MODE = 0.2  # it alone sees a change of all phases
BUDGET_OF_SERIES = 0.7
# A series' share is split again. The typical call is the sharpest test, and sees most changes.
BUDGET_OF_TYPICAL, BUDGET_OF_WHOLE, BUDGET_OF_TAIL = 0.6, 0.2, 0.2
BUDGET_OF_IMBALANCE = 0.25  # taken first, where there are ranks

# Evidence that spends none of the budget, as it cannot raise an alarm by itself.
CONFIRMED = 0.025  # enough where other evidence says the same; the end of a 95% interval
LIKELY = 0.002  # a near miss. About one case in fifty has one by chance in a main phase
POWER = 0.8  # a change is "detectable" if it is found this often

# What an all-clear promises.
RULED_OUT = 0.10  # the total is not this much slower
MAIN_PHASE = 0.05  # of the case's marked time: a phase that must not look slower
MOSTLY_UNMARKED = 0.75  # of the total: 10% of it is then 40% of what the ranges cover
LOOKS_SLOWER = 0.04  # the chance at which the total does, and so the most that this doubt costs
LOOKS_LARGE = 0.75  # of `min_change`: halfway from no change to 1.5 times the least that matters
MUST_NOT_HIDE = 2.0  # times `min_change`: lockstep adds pairs until such a slowdown is ruled out
WILD_PAIRS = 0.2  # of the pairs: if all but this share look slower, there is no all-clear
MOST_RUNS_ADVISED = 40  # more would take hours, in which a machine does not stay the same
LOST_LAUNCHES = 0.01  # a capture that ends early loses fewer

# Few runs.
FEW_RUNS = 3  # with fewer, one disturbed run decides a side
HEAVY_TAILS_DF = 5  # the most degrees of freedom that are then claimed
FEW_DF = 4  # with fewer a t-test has almost no power, and the bounds below apply as well
# With no way to know the noise, only a change by more than these factors is believed.
PLAUSIBLE_KERNEL, PLAUSIBLE_COPY, PLAUSIBLE_MEMORY, PLAUSIBLE_OTHER = 1.25, 2, 1.2, 3
STALL = 0.05  # of the case: what one hiccup of the machine may add to any phase of a single run
FINEST = 0.001  # no timing repeats more exactly, however alike a few runs look
STRICT = 1e-5  # the level at which the paired and the unpaired test are held against each other

# Between jobs. Without history they differ by half of what runs do, and by at least 0.5%.
PRIOR_SHARE, PRIOR_FLOOR, PRIOR_DF = 0.25, 0.005, 20
PRIOR_JOBS = 5  # of history count as much as that: a few quiet jobs do not prove a quiet machine
FEWEST_JOBS = 3  # of history, to give a level and a spread
WEIGHT_OF_LEVEL = 0.5  # against a baseline of one job; more would gain little, and lag behind creep
JOBS_TO_SEE_STEPS = 5  # with fewer, the noise that a step must exceed is unknown
STEP_GAP = 3  # standard deviations between the two jobs before a step and the two after it
WILD_JOB = 6  # standard deviations at which a job is clipped, so that it cannot blind the rest

# Control variates.
MOST_CONTROLS = 16  # more gained nothing on the recordings, and the cost grows with the square
FEWEST_CALLS = 10  # for a typical call in each part of a run
FEWEST_FOR_COMMON_MODE = 3  # the median of fewer follows any one of them
MOST_FOR_COMMON_MODE = 200  # the heaviest; the median of more is no steadier
WEIGHT_SPREAD = 0.25  # the ridge: how far a weight is expected to lie from the best single control
REWEIGHTINGS = 2  # of the robust fit; a third changes nothing
OUTLYING_WINDOW = 3.5  # median residuals at which a window counts half
CONTROL_MOVED, SMALLEST_MOVE = 0.005, 0.01  # the chance and size at which a control is struck off
WORTH_ADJUSTING = 0.9  # of the standard error between jobs; a smaller gain may be luck
RIVALS = 4  # controls that are tried as the one that moved
CLEARLY_BETTER = 6.0  # a difference of squared z: a likelihood ratio of 20

# The common mode is a finding if this share of phases went at least this share of its way.
NEARLY_ALL, ALONG = 0.8, 0.4
FEWEST_FOR_A_PATTERN, RUNS_FOR_A_PATTERN = 6, 8  # to tell a busier machine by which phases feel it
CLEAR_PATTERN = 4  # standard errors
MACHINE_ERROR = 0.25  # how far off the machine's part may be

# Other tests.
SLOWER_TAIL = math.log(1.3)  # upper quantiles move by less with the machine's load
TRIMMED = 0.2  # of the runs, the slowest, are set aside in the test of a tail
MORE_UNEVEN = math.log(1.02)  # ranks differ by this much from placement alone
LEAST_COUNT_CHANGE = 0.02
LEAST_MEMORY_CHANGE, LEAST_BYTES = 0.05, 64e6  # memory moves in whole pools and libraries
LAUNCH_COST_NS = 50_000  # the most that a launch costs the host, through a framework
FAULT_COST = 10  # times a page's transfer: the most that its fault stalls a kernel
NOTABLE_COUNTER = 0.1  # of its value: the least change of a profiler's counter worth a mention
NOTABLE_KERNEL = 0.1  # of its phase's change: the least for which a kernel is named
REPLACED = 0.1  # a kernel that went replaces none that is over ten times its size
NOTABLE_STARTUP = 0.05  # of the total
NOTABLE_PACE = math.log(1.1)  # of the other phases, for a warning that a finding is adjusted
ADJUSTED = 0.01  # from this difference on, a finding also gives its change as measured
MOST_NEAR_MISSES = 10  # that a case lists, the largest first
ODD_RUN = 2  # times the next slowest run

# Stack samples.
FEWEST_SAMPLES = 5  # with fewer, a count is too far from normal
NOTABLE_FUNCTION = 0.15  # of a finding: the least that a function must account for to be named

# Repeated layers.
MOST_STACKS = 50  # that are tested as a whole, the heaviest first
CONTROLS_A_FAMILY = 4  # one edit moves all layers, which must not vouch for each other alone
ODD_LAYER = 3  # times the usual change: such a layer has a change of its own

# Attribution.
MOST = 0.5  # a cause, or a fall, must account for this much of a change to be its explanation
BALANCED = 4  # standard errors within which a sum is worth testing as nil
PAID = 2.5  # and within which it is nil, though the falls leave over a fifth of the rises
# The most series from which groups of two, three and four are tried: a few thousand groups each.
MOST_CANDIDATES = {2: 100, 3: 24, 4: 14}
MOST_RANKS = 64  # that are taken to wait for one, where their number is not known
# A phase with a new name, and no kernels or children to go by, must take about the same time.
RENAMED_CALLS = 1.05
RENAMED_TIME, RENAMED_TIME_AMONG_OTHERS = 2, 1.1  # less where other phases came or went beside it

# Change points.
LASTING = 5  # commits: a level that holds for fewer is a spike
LEAST_NOISE = 1e-4  # so that an exact series has a scale
NEARBY = 31  # commits over which the noise is taken to be the same
CLIP, SPIKE = 2.5, 4.0  # standard deviations at which a value is clipped, and left out
RARE = 0.25  # a series that jumps more often has that for its noise
MOST_WANDER = 4  # commits further apart that differ by more than this variance show changes
MOST_CORRELATION = 0.95  # beyond it the variance of a mean grows without bound
PROPOSED = 0.6  # of the evidence that a change needs in the end
SUSPECTS = (0.01, 0.5, 0.99)  # the quantiles of a step's place: first, at, last
# Bounds on what wander may explain, or a curved creep of any size would pass for it.
LEAST_FREEDOM, MOST_MISFIT = 20, 10
SPIKES, SPIKE_REACH = 0.03, 15  # the share of commits, and the standard deviations they span
SHORTEST_CREEP = 12  # commits
# In units of noise, how much better than a step a ramp must fit. Short ones are often lucky.
SHORT_RAMP_COST, CREEP_COST = 10, 4
MOST_RAMPS = 30  # in one series, to bound the time
FEWEST_TO_CANCEL = 5  # phases; the median of fewer holds too much of each one's own noise
MOST_FELT = 10  # times the shared noise; a larger fit is chance, and would magnify its spikes
NEARLY_ALWAYS = 0.9  # of the commits must have a phase, for it to count in the common mode
ABSENT = 1e-3  # of a series' mean: added, so that a phase that is absent has a logarithm
FEWEST_STAIRS = 3  # small steps one way that make a creep
VAGUE = 2  # commits between the first suspect and the last, from which a step may be creep
LONGEST_SIDE = 40  # commits from which a level is read
CLEAR_STEP = 3  # standard errors, for a sum of series at a commit where one is known to have moved
LEFT_OVER = 0.25  # of a change, once it counts as undone; and at most `RULED_OUT` of the old level
