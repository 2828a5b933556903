package schemas

import (
	"slices"
	"strings"
)

// A Feature is a behaviour of a release that its schema does not show.
type Feature int

// The features that the gateway asks about.
const (
	// IPC8 is the RPC framing of that number, or a later one.
	IPC8 Feature = iota
	// IPC9 is the RPC framing of that number.
	IPC9
	// SignedCallIDs marks the final form of IPC 9, which 2.1.0-beta cannot read.
	SignedCallIDs
	// NotFoundException is the answer to a report of an unknown application, in place of an empty reply.
	NotFoundException
	// OptionalAMContainer means that the `yarn` command copes with an attempt that has no AM container yet.
	OptionalAMContainer
	// TypesIgnoreCase means that the RM matches a filter's application types in any case.
	TypesIgnoreCase
	// FiltersByStartEnd means that the RM heeds the end of a range of start times, even if it has no beginning.
	FiltersByStartEnd
	// ChecksContainerID means that the RM answers a call that names no container by ContainerNotFoundException.
	ChecksContainerID
	// ShadedProtobuf means that protobuf's exceptions are in a package of Hadoop's.
	ShadedProtobuf
	// RecoversEndedApps means that, with recovery on, a restarted RM still knows the applications that had ended.
	RecoversEndedApps
	// FewCompletedApps means that by default the RM remembers 1,000 ended applications, not 10,000.
	FewCompletedApps

	// CapacityByDefault means that the default scheduler is Capacity, not Fifo, with containers of 1 to 8 GB.
	CapacityByDefault
	// ValidatesRequests means that the RM refuses an ask above its maximum, caps grants there, and has Fair increments.
	ValidatesRequests
	// FifoVCores means that the FifoScheduler reads the maximum of vcores, and does not fix it at one.
	FifoVCores
	// NodeBoundMaximum means that the maximum allocation is no more than the largest node.
	NodeBoundMaximum
	// FairRoundsAMsTwice means that the FairScheduler's AMs are first rounded as by the default calculator.
	FairRoundsAMsTwice
	// FourVCoresByDefault means that the default maximum is 4 vcores, not 32.
	FourVCoresByDefault
	// QueueMaximum means that a Capacity queue's maximum allocation is enforced.
	QueueMaximum
	// InheritedQueueMaximum means that a queue takes that from its parent, and can set it for any resource type.
	InheritedQueueMaximum
	// FairQueueMaximum means that the FairScheduler's queues have maxContainerAllocation.
	FairQueueMaximum
	// TypedIncrements means that Fair reads yarn.resource-types.NAME.increment-allocation.
	TypedIncrements
	// ConvertsUnits means that an ask is first converted to its type's unit.
	ConvertsUnits

	// QueueMappings means that the CapacityScheduler can map users and groups to queues.
	QueueMappings
	// ManagedParents means that it can map by a job's name too, and create the queue that a mapping names.
	ManagedParents
	// QueuePaths means that it knows a queue by its path too, so that two leaves may have one name.
	QueuePaths
	// MappingRules means that its mappings are rules with fallbacks, and that it can create any queue that a job names.
	MappingRules
	// LimitsClusterApplications means that it enforces maximum-applications for the cluster as a whole.
	LimitsClusterApplications
	// SizesQueuesByNodes means that a queue may be sized so that it takes no job until a node has registered.
	SizesQueuesByNodes
	// FairEscapesDots means that the FairScheduler writes "_dot_" in a queue that it names after a user.
	FairEscapesDots
	// FairChecksNames means that it rejects a job whose queue has a malformed name, and does not exit (YARN-3241).
	FairChecksNames
	// FairPlacesEarly means that its rules run in the submit call, and that any of them can have a parent rule.
	FairPlacesEarly

	// PinsAM means that the RM starts an AM only on the hosts that its requests name.
	PinsAM
	// LaunchesWithoutResources means that an NM can start a container that has no local resource.
	LaunchesWithoutResources
	// ExpandsMarkers means that an NM expands {{VAR}} and <CPS>.
	ExpandsMarkers
	// MayWriteMarkers means that a job may have them, since its submission looks like that of a release which does.
	MayWriteMarkers
	// ContainerVariables means that an NM sets CONTAINER_ID, LOCAL_DIRS, LOG_DIRS and NM_*, and not YARN_LOCAL_DIRS.
	ContainerVariables
	// ExpandsAddOpens means that an NM expands <ADD_OPENS>.
	ExpandsAddOpens
	// StrictLaunchScript means that a container fails as soon as one line of its launch script fails.
	StrictLaunchScript
	// SetsMaxAttempts means that the RM gives an AM the variable MAX_APP_ATTEMPTS.
	SetsMaxAttempts
	// NeedsMaxAttempts means that the release's own AMs do not start without that variable.
	NeedsMaxAttempts
	// DockerRuntime means that an NM has container runtimes, and docker among them.
	DockerRuntime
	// JavaSandboxRuntime means that it also has javasandbox.
	JavaSandboxRuntime
	// PluggableRuntimes means that it also takes runtimes of the operator's own.
	PluggableRuntimes
	// RuncRuntime means that it also has runc.
	RuncRuntime
	// Epochs means that container ids have 64 bits, with the RM's epoch from bit 40, and an "e17" in their names.
	Epochs
	// ShutsDownByException means that an AM is told to end by an exception, and pays no heed to AM_SHUTDOWN.
	ShutsDownByException
	// RenewsTokensItself means that an RM takes every RM token in a job for its own, whatever address it names.
	RenewsTokensItself
	// Retries means that a client tries a call again after a failure to connect.
	Retries
	// MaxAttemptsKey means that the setting for an AM's attempts is am.max-attempts, not am.max-retries.
	MaxAttemptsKey
	// AlwaysTokens means that an AM has tokens for its RM and NMs even without Kerberos, in its token file.
	AlwaysTokens
	// RequestIDs means that an AM may tell its requests apart by allocation ids.
	RequestIDs
	// InheritsEnvironment means that a container gets all of its NM's variables, and not only those of a list.
	InheritsEnvironment
	// KeepsRPCEngine means that the release needs a new RPC engine, and yet uses the old one if the settings name it.
	KeepsRPCEngine

	// ACLsOffByDefault means that yarn.acl.enable is false unless it is set.
	ACLsOffByDefault
	// HostLists means that service-level authorization can list hosts.
	HostLists
	// ListsSplitAtLines means that a line break separates the items of a list, as a comma does.
	ListsSplitAtLines
	// ProxyUserLists means that a proxy rule can name users, and ranges of addresses.
	ProxyUserLists
	// RMProxyRules means that the RM has proxy rules of its own, beside the common ones.
	RMProxyRules
	// DottedProxyUsers means that a user with a dot in their name can be a proxy user.
	DottedProxyUsers
	// KeepsPrincipals means that a principal which auth_to_local does not map stands for itself, and is not refused.
	KeepsPrincipals
	// ServesPolicy means that the RM's /conf page has the keys of hadoop-policy.xml.
	ServesPolicy
	// ChecksMover means that whoever moves a job must have the right to submit to its new queue.
	ChecksMover

	// LogControllers means that aggregated logs go through the file controllers of yarn.log-aggregation.file-formats.
	LogControllers
	// NamedLogFolders means that every controller, TFile too, has its own keys for its folder, and that the default
	// suffix ends in the controller's name, as in logs-tfile.
	NamedLogFolders
	// LogBuckets means that an NM writes a job's logs to bucket-SUFFIX/NNNN, and that a client looks there too.
	LogBuckets

	featureCount
)

// firstWith gives the first minor line, or patch among the alphas, whose reference release has each feature.
var firstWith = map[Feature]version{
	IPC8:                  {2, 0, 3},
	IPC9:                  {2, 1, 0},
	SignedCallIDs:         {2, 2, 0},
	NotFoundException:     {2, 1, 0},
	OptionalAMContainer:   {2, 8, 0},
	FiltersByStartEnd:     {2, 4, 0},
	ChecksContainerID:     {2, 10, 0},
	ShadedProtobuf:        {3, 3, 0},
	RecoversEndedApps:     {2, 3, 0},
	CapacityByDefault:     {2, 0, 2},
	ValidatesRequests:     {2, 1, 0},
	FifoVCores:            {2, 7, 0},
	NodeBoundMaximum:      {2, 7, 0},
	Retries:               {2, 1, 0},
	MaxAttemptsKey:        {2, 1, 0},
	AlwaysTokens:          {2, 1, 0},
	RenewsTokensItself:    {2, 3, 0},
	FairRoundsAMsTwice:    {2, 7, 0},
	FourVCoresByDefault:   {2, 8, 0},
	QueueMaximum:          {2, 9, 0},
	InheritedQueueMaximum: {3, 3, 0},
	FairQueueMaximum:      {3, 2, 0},
	TypedIncrements:       {3, 1, 0},
	ConvertsUnits:         {3, 2, 0},
	FewCompletedApps:      {3, 0, 0},
	TypesIgnoreCase:       {2, 9, 0}, // 2.8.5 has it too, but 2.8.0 does not

	QueueMappings:             {2, 6, 0},
	ManagedParents:            {3, 1, 0},
	QueuePaths:                {3, 3, 0},
	MappingRules:              {3, 4, 0},
	LimitsClusterApplications: {2, 9, 0},
	SizesQueuesByNodes:        {3, 1, 0},
	FairEscapesDots:           {2, 7, 0},
	FairChecksNames:           {2, 8, 0},
	FairPlacesEarly:           {3, 3, 0},

	Epochs:                   {2, 6, 0},
	ShutsDownByException:     {2, 6, 0},
	PinsAM:                   {2, 9, 0},
	LaunchesWithoutResources: {2, 0, 3},
	ExpandsMarkers:           {2, 4, 0},
	MayWriteMarkers:          {2, 2, 0},
	ContainerVariables:       {2, 1, 0},
	ExpandsAddOpens:          {3, 4, 0},
	StrictLaunchScript:       {2, 9, 0},
	SetsMaxAttempts:          {2, 1, 0},
	NeedsMaxAttempts:         {2, 1, 0},
	DockerRuntime:            {2, 8, 0},
	JavaSandboxRuntime:       {3, 0, 0},
	PluggableRuntimes:        {3, 1, 0},
	RuncRuntime:              {3, 3, 0},
	RequestIDs:               {2, 9, 0},
	KeepsRPCEngine:           {3, 3, 0},

	ACLsOffByDefault:  {2, 4, 0},
	HostLists:         {2, 7, 0},
	ListsSplitAtLines: {2, 8, 0},
	ProxyUserLists:    {2, 5, 0},
	RMProxyRules:      {2, 6, 0},
	DottedProxyUsers:  {3, 2, 0},
	KeepsPrincipals:   {2, 7, 0},
	ServesPolicy:      {2, 4, 0},
	ChecksMover:       {3, 0, 0},

	LogControllers:  {2, 9, 0},
	NamedLogFolders: {3, 1, 0},
	LogBuckets:      {3, 3, 0},
}

// firstPatchWith lists the patches that brought a feature to a line which began without it.
var firstPatchWith = map[Feature][]version{
	NamedLogFolders: {{3, 1, 3}, {3, 2, 1}},
}

// firstWithout gives the line in which a feature went away again.
var firstWithout = map[Feature]version{
	FairRoundsAMsTwice:  {2, 9, 0},
	SetsMaxAttempts:     {3, 0, 0},
	NeedsMaxAttempts:    {2, 6, 0},
	InheritsEnvironment: {3, 0, 0},
	KeepsPrincipals:     {3, 1, 0},
}

// skipped lists the lines that lack a feature although earlier and later ones have it. Lines are not in the order of
// their dates: 2.9.2 and 2.10 came out after the last 3.0.
var skipped = map[Feature][]version{
	QueueMaximum:      {{3, 0}},
	ChecksContainerID: {{3, 0}, {3, 1}},
	KeepsPrincipals:   {{2, 10}},
}

// Since gives the minor line that brought a feature, as 100 × major + minor, which a launch script can compare.
// It suits only a feature that every later line has.
func (f Feature) Since() int { return 100*firstWith[f][0] + firstWith[f][1] }

// Has tells whether the release has a feature.
func (r *Release) Has(feature Feature) bool { return r.features[feature] }

// featuresOf works them out once, since every call asks for one.
func featuresOf(v version) (has [featureCount]bool) {
	for feature := range featureCount {
		end, isRemoved := firstWithout[feature]
		isGone := isRemoved && v.compare(end) >= 0
		isSkipped := slices.ContainsFunc(skipped[feature], v.sameLine)
		has[feature] = v.compare(firstWith[feature]) >= 0 && !isGone && !isSkipped
	}
	return has
}

// HasInPatch is Has for the patch called name, which the release serves. A name without a patch stands for the release.
func (r *Release) HasInPatch(feature Feature, name string) bool {
	patch, err := parseVersion(name)
	namesPatch := err == nil && strings.Count(name, ".") > 1
	isTooEarly := func(first version) bool { return patch.sameLine(first) && patch.compare(first) < 0 }
	if namesPatch && slices.ContainsFunc(firstPatchWith[feature], isTooEarly) {
		return false
	}
	return r.Has(feature)
}

// Predates tells whether the release is of a lower minor line than the one called name.
func (r *Release) Predates(name string) bool {
	other, err := parseVersion(name)
	return err == nil && r.version.compare(other) < 0 && !r.version.sameLine(other)
}
