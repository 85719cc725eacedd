package conformance

import (
	"slices"
	"testing"

	suite "k8s.io/apiserver/pkg/storage/testing"
)

// notApplicable gives, for each function of the suite that is not run, the reason.
func notApplicable() map[string]string {
	return map[string]string{
		nameOf(suite.RunTestOptionalWatchBookmarksWithCorrectResourceVersion): "only the API server's watch cache " +
			"sends these bookmarks; etcd does not run it either",
	}
}

func allChecks() []check {
	return slices.Concat(writeChecks(), listChecks(), firstErrorChecks(), watchChecks(), watchListChecks())
}

// writeChecks cover single objects.
func writeChecks() []check {
	return []check{
		// Its object expires in seconds, so its parallel subtests cannot queue behind other checks.
		plain(suite.RunTestGet).alone(),
		plain(suite.RunTestKeySchema),

		hooked(suite.RunTestCreate, (*fixture).storedValueCheck),
		plain(suite.RunTestCreateWithKeyExist),
		plain(suite.RunTestCreateWithTTL),

		custom(suite.RunTestGuaranteedUpdate, func(t *testing.T, f *fixture) {
			suite.RunTestGuaranteedUpdate(t.Context(), t, f, f.storedValueCheck())
		}),
		transforming(suite.RunTestGuaranteedUpdateChecksStoredData),
		plain(suite.RunTestGuaranteedUpdateWithConflict),
		plain(suite.RunTestGuaranteedUpdateWithSuggestionAndConflict),
		plain(suite.RunTestGuaranteedUpdateWithTTL),
		transforming(suite.RunTestTransformationFailure),

		plain(suite.RunTestConditionalDelete),
		plain(suite.RunTestDeleteWithConflict),
		plain(suite.RunTestDeleteWithSuggestion),
		plain(suite.RunTestDeleteWithSuggestionAndConflict),
		plain(suite.RunTestDeleteWithSuggestionOfDeletedObject),
		plain(suite.RunTestPreconditionalDeleteWithOnlySuggestionPass),
		plain(suite.RunTestPreconditionalDeleteWithSuggestion),
		plain(suite.RunTestUnconditionalDelete),
		plain(suite.RunTestValidateDeletionWithOnlySuggestionValid),
		plain(suite.RunTestValidateDeletionWithSuggestion),

		breaking(suite.RunTestDeleteExpectedTransformOrDecodeError, (*fixture).breakCodec).as("decode"),
		breaking(suite.RunTestDeleteExpectedTransformOrDecodeError, (*fixture).breakTransformer).as("transform"),
		breaking(suite.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError, (*fixture).breakCodec),
		custom(suite.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError, func(t *testing.T, f *fixture) {
			suite.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(t.Context(), t, f)
		}),
	}
}

// listChecks cover the reads that EtcdRangeStream can change.
func listChecks() []check {
	const watchCache, consistentReads, cacheSnapshots = false, true, false
	stats := func(sizes bool) check {
		return custom(suite.RunTestStats, func(t *testing.T, f *fixture) {
			suite.RunTestStats(t.Context(), t, f, f.codec, f.transformer, sizes)
		})
	}
	return []check{
		custom(suite.RunTestList, func(t *testing.T, f *fixture) {
			suite.RunTestList(t.Context(), t, f, f.compaction(), watchCache, f.lists)
		}).streaming(),
		custom(suite.RunTestConsistentList, func(t *testing.T, f *fixture) {
			suite.RunTestConsistentList(t.Context(), t, f, f.revisionBump(), watchCache, consistentReads, cacheSnapshots)
		}).streaming(),
		custom(suite.RunTestGetListNonRecursive, func(t *testing.T, f *fixture) {
			suite.RunTestGetListNonRecursive(t.Context(), t, f.revisionBump(), f)
		}),
		plain(suite.RunTestGetListRecursivePrefix).streaming(),
		corrupting(suite.RunTestGetListWithErrorAggregation).after(allowUnsafeDeletion),
		plain(suite.RunTestNamespaceScopedList).streaming(),
		transforming(suite.RunTestListResourceVersionMatch),

		plain(suite.RunTestListPaging),
		hooked(suite.RunTestListContinuation, (*fixture).callCountCheck),
		hooked(suite.RunTestListContinuationWithFilter, (*fixture).callCountCheck),
		hooked(suite.RunTestListPaginationRareObject, (*fixture).callCountCheck),

		hooked(suite.RunTestListInconsistentContinuation, (*fixture).compaction),
		custom(suite.RunTestCompactRevision, func(t *testing.T, f *fixture) {
			suite.RunTestCompactRevision(t.Context(), t, f, f.revisionBump(), f.compaction())
		}),

		stats(false).as("count"),
		stats(true).as("sizes").after(estimateSizes),
	}
}

// firstErrorChecks need AllowUnsafeMalformedObjectDeletion off.
func firstErrorChecks() []check {
	return []check{corrupting(suite.RunTestGetListWithoutErrorAggregation)}
}

func watchChecks() []check {
	return []check{
		plain(suite.RunTestWatch),
		plain(suite.RunTestClusterScopedWatch),
		plain(suite.RunTestNamespaceScopedWatch),
		hooked(suite.RunTestWatchFromZero, (*fixture).compaction),
		plain(suite.RunTestWatchFromNonZero),
		plain(suite.RunTestWatchInitializationSignal),
		plain(suite.RunSendInitialEventsBackwardCompatibility),

		plain(suite.RunTestDeleteTriggerWatch),
		plain(suite.RunTestWatchDeleteEventObjectHaveLatestRV),
		corrupting(suite.RunTestWatchWithUnsafeDelete),

		plain(suite.RunTestDelayedWatchDelivery),
		plain(suite.RunTestWatchContextCancel),
		plain(suite.RunTestWatcherTimeout),
		transforming(suite.RunTestWatchError),
		transforming(suite.RunWatchErrorIsBlockingFurtherEvents),

		hooked(suite.RunOptionalTestProgressNotify, (*fixture).revisionBump),
		custom(suite.RunTestWatchDispatchBookmarkEvents, func(t *testing.T, f *fixture) {
			const watchCacheBookmarks = false
			suite.RunTestWatchDispatchBookmarkEvents(t.Context(), t, f, watchCacheBookmarks)
		}),
	}
}

// watchListChecks cover watches that begin with a list. They run alone because they set a feature gate.
func watchListChecks() []check {
	return []check{
		plain(suite.RunWatchSemantics).alone().streaming(),
		plain(suite.RunWatchSemanticInitialEventsExtended).alone().streaming(),
		plain(suite.RunWatchListMatchSingle).alone(),
	}
}

// bouncerChecks between them write, conflict, expire, page, compact and watch.
func bouncerChecks(t *testing.T) []check {
	all := allChecks()
	var chosen []check
	for _, name := range []string{
		nameOf(suite.RunTestCreateWithTTL),
		nameOf(suite.RunTestGuaranteedUpdate),
		nameOf(suite.RunTestGuaranteedUpdateWithConflict),
		nameOf(suite.RunTestDeleteWithConflict),
		nameOf(suite.RunTestList),
		nameOf(suite.RunTestListInconsistentContinuation),
		nameOf(suite.RunTestWatch),
		nameOf(suite.RunTestWatchFromZero),
		nameOf(suite.RunWatchSemantics),
	} {
		index := slices.IndexFunc(all, func(c check) bool { return c.upstream == name })
		if index < 0 {
			t.Fatalf("no check calls %s", name)
		}
		chosen = append(chosen, all[index])
	}
	return chosen
}
