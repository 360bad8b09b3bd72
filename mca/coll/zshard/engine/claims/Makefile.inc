libzs_core_la_SOURCES += \
	mca/coll/zshard/engine/claims/claims.c \
	mca/coll/zshard/engine/claims/claims.h \
	mca/coll/zshard/engine/claims/comb.c \
	mca/coll/zshard/engine/claims/comb.h \
	mca/coll/zshard/engine/claims/footprint.c \
	mca/coll/zshard/engine/claims/footprint.h \
	mca/coll/zshard/engine/claims/overlap.c \
	mca/coll/zshard/engine/claims/overlap.h \
	mca/coll/zshard/engine/claims/tree.c \
	mca/coll/zshard/engine/claims/tree.h
