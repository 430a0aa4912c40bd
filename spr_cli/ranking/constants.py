"""The statistical constants of the default method, each with its reason. Limits on cost stay with their code."""

LUCK = 2.0  # standard errors: the usual margin for chance

# Folds, and what can be judged
FOLDS = 5
SMALL_INPUT_ROWS, SMALL_INPUT_FOLDS = 5000, 10  # a small input cannot spare a fifth of its rows
MIN_CLASS_ROWS = 4  # so that other folds nearly always hold some of the class
MIN_MINORITY_ROWS = 12  # with fewer outside the largest class, a few lucky predictions would look significant
SIGNIFICANT = 4.5  # standard errors; folds train on each other, which makes chance agreement vary more

# Columns
HEAVY_TAIL = 20.0  # a column's range over its densest half: 5 if normal, 11 if exponential, 30 if log-normal
FEW_VALUES = 64  # among fewer distinct values, some are close by chance, and the limit grows
CLUSTER_VALUES = 4  # a fill value is one number; so many different ones beyond a gap are a cluster
EXTREME = 8.0  # rows this many times longer than most are clipped, so that one cannot spoil the covariance

# The linear scorer
RIDGE = 0.04  # on the correlations, so that directions with no variance count for nothing
RIDGE_PER_SHAPE = 8.0  # times d/n: a covariance from few rows is trusted less
WITHIN_CLASS = 0.5  # the within-class covariance alone makes the scores overconfident
LEAST_SPREAD = (
    1.0  # of the class means, in a row's variance: if chance explains them all, they are not shrunk to nothing
)
REFITS = 3  # each wins less than the one before
SETTLED = 0.01  # with a smaller share of labels in doubt, a refit has nothing to win
LEAST_WEIGHT = 0.02  # so that no class loses all its rows

# Nonlinear scorers
ROWS_PER_PRODUCT = 30  # with fewer, the products of all pairs fit noise
CENTRES = 64  # enough to trace a curved class, and few beside the columns of an embedding
CENTRES_PER_CLASS = 4  # with many classes, each may still have several
ROWS_PER_CENTRE = 20  # so that each cluster's labels say something
OVERLAP = 1 / 8  # a typical row's membership falls by a factor of e over this share of the centres
SHARED_UNIT = 10.0  # a column this many times wider than most is likely in another unit
WORTH_A_TRIAL = 0.03  # of the labels in doubt; a rival wins only a part of them, at several times a refit's cost
CLEAR_GAIN = 3.0  # standard errors by which another scorer must beat the linear one, which is cheaper and steadier

# Boosted trees, which must not learn the wrong labels
TREE_DEPTH = 4
LEARNING_RATE = 0.2
TREE_ROUNDS = 15, 60  # between these, a third of the root of the rows: stopping early on noisy labels is less steady
LEAF_PRIOR = 10.0  # the ridge on a leaf's value: about 40 rows' worth
CATEGORY_PRIOR = 20  # rows with the usual labels that each category is given, so that a rare one stays in the middle
CATEGORY_AXES = 3  # among many classes, the directions in which categories are put in order

# The user's probabilities
BLEND_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # the likelihood is flat near its top, so a few will do
LEAST_PROBABILITY = 1e-12
REFUTED = 0.1  # the p_clean, by the features alone, under which a fair model should seldom agree with a label
FEWEST_REFUTED = 20  # fewer such labels may all be the features' own mistakes
VOUCHED = 0.75  # their mean p_clean by the probabilities: mostly under 0.5 out of fold, and over 0.9 in sample
FLAWLESS = 0.99  # agreement that needs both flawless labels and a flawless model, or a fit to those labels
CLEARLY_BETTER = 0.05  # unless the features come this near to it, which shows the labels to be flawless

# The noise matrix
ANCHOR_SHARE = 0.3  # fewer anchors are purer, and more give steadier rates
FAR_SHARE = 0.25  # likewise
SMALL_CLASS = 4  # among fewer predicted rows than this, a rank says less than the rank among all rows
NEIGHBOURS = 8  # the similar classes whose confusions are pooled
FAVOURED = 3.0  # standard errors by which a label must be commoner in one class, not to count as random
CLEAR = 5.0  # a rate this many standard errors from its pool is taken nearly as it is: one class may be far noisier
NEGLIGIBLE = 0.1  # an excess under this share of a label's random rate is not worth a place in the matrix
LEAST_NOISE = 0.05  # of the anchors' disagreement: impurity never explains it all
MOST_IMPURITY = 0.9  # correcting for impurity divides by what is left
MAX_RATIO = 0.85  # of any wrong label's chance to the right one's, so that M has an inverse
BIAS_PULL = 1.0  # of each bias toward the log of its class's size, as a precision: it steadies tiny classes

# Hard rows
ALPHA = 0.42  # the chance that the true class is a fresh draw from p; fitted by benchmarks/constants.py
FAIR_SHARE = 0.1  # α was fitted on two to ten classes; a rarer class is not doubted for its rarity
CONFIRMING = 0.25  # at most, of the way from chance to the surest rows: agreement that shows rows to be of some class
FAR_ABOVE_CHANCE = 10.0  # times chance shows it too, if the scorer promises no more than that
KEPT_PROMISE = 0.5  # rows that keep more of it are mostly of some class, and the softmax is merely too sure
UNEVEN = 0.2  # anchors and far rows that differ by this share of the noise rule out evenly spread errors
TELLING_CLASSES = (5, 9)  # among five classes none is far from the others; from nine, far rows count in full

# The knockoff count
SUREST_SHARE = 0.1  # the rows whose disagreement is taken as the most that class noise can be
IMPURITY = 4.0  # a softmax has lighter tails than real features: anchors are up to 4 times as impure as it expects

# Tags and numbers
FEWEST_ROWS = 30  # fewer cannot agree with their predictions by SIGNIFICANT standard errors
SLOPE_SPREAD = 1.0  # of the tags' slopes about their mean, which steadies rare tags
MISSING_PULL = 50.0  # true rows' worth, toward the rate at which all tags are missed
EXTRA_PULL = 2.0  # extra rows' worth, toward the rate at which tags as common are added
CLIPPED = 3.0  # spreads from the median: further values count as so far until the mixture can weigh them
FINEST = 0.08  # of the tolerance, the least width of a true value's law: a closer fit could change no verdict
WILD = 6.0  # times the usual scale, at least: narrower errors cannot be told from the true values' own spread
STIFF = 3.0  # from knot to knot, a true value's slope and log-width change by about one part in so many
MOST_WRONG = 0.6  # with more, the fit could follow any few rows and call the rest wrong
UNFORESEEN = 1e-3  # the weight of heavy tails in a true value's law, so that no chance rounds to 0 or 1

# Warnings, which change no result
WEAK_IMPURITY = 0.1  # with less pure anchors, the estimates lean on the model more than on the labels
NOTABLE_DOUBT = 0.03  # the share of all labels that unconfirmed rows put in doubt
INDISTINCT_RATIO = 0.75  # of another label's count to the class's own, on its anchors
TELLING_ANCHORS = 40  # with fewer, that ratio is mostly chance
SUSPECTED_NAMES = 3  # the classes most like a class, which may be other names for it
APART = 0.6  # the area under the ROC curve that two distinct classes keep if they swap 40% of their labels
PAIR_STANDS_OUT = 2 / 3  # how much oftener a pair of labels is predicted on its own rows than on the others
WEAK_TAGS = 0.25  # of a tag's entropy: with less explained, the features seldom contradict it
NOTABLE_TAGS = 0.1  # the share of all given tags that weak ones must make up, since rare tags always are
WEAK_NUMBERS = 0.75  # of the tolerance: with a wider spread, a fifth of the right values look wrong
