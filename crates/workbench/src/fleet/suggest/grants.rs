//! Merges the usage of all parties into a few permits, by joining what is the same.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;
use toolgate_core::config::Config;

use super::arguments::ObservedArguments;
use super::coding::{self, UsageKind};
use super::scopes::{ResourceScope, ScopeSet, ScopeUsage};
use super::usage::{ActionUsage, CallCategory, FleetUsage, Principal, SampleCall, UsedAction};

/// A party that used one file this often is taken to need just that one.
const USES_OF_OWN_FILE: u64 = 5;

/// A drafted `permit`, with the calls that it is based on.
pub(crate) struct SuggestedPermit {
    pub category: CallCategory,
    /// All of one type.
    pub parties: BTreeSet<Principal>,
    /// The groups whose members of that type are exactly the parties, or none.
    pub groups: Vec<String>,
    pub actions: Vec<String>,
    /// All of one type.
    pub scopes: BTreeSet<ResourceScope>,
    pub conditions: Vec<String>,
    pub writes: bool,
    pub uses: u64,
    pub span: (Timestamp, Timestamp),
    pub samples: Vec<Rc<SampleCall>>,
}

/// The usage of each party and action.
type UsageMap = BTreeMap<(Principal, UsedAction), ActionUsage>;
/// Parties that seem to have the same job, grouped by their type and the actions that they use.
type PeerGroups = BTreeMap<(&'static str, Vec<UsedAction>), Vec<Principal>>;

/// The permits to enforce, and those that are set apart.
pub(crate) fn permits(
    findings: &FleetUsage,
    config: &Config,
    min_writes: u64,
) -> (Vec<SuggestedPermit>, Vec<SuggestedPermit>) {
    let of = |wanted: &CallCategory| -> UsageMap {
        let usages = findings.usages.iter().filter(|((category, ..), _)| category == wanted);
        usages.map(|((_, party, action), usage)| ((party.clone(), action.clone()), usage.clone())).collect()
    };
    let mut usual = of(&CallCategory::Usual);
    let peers = peers(&usual);
    share_folders(&mut usual, &peers);
    let mut rare = take_rare_writes(&mut usual, &peers, min_writes);
    add_file_utilities(&mut usual, &mut rare);
    let members = GroupMembers::new(findings, config);
    let mut apart = join(&CallCategory::RareWrite, &rare, &members);
    for category in [CallCategory::Tainted, CallCategory::Refused, CallCategory::Failed, CallCategory::Broad] {
        let mut usages = of(&category);
        for (key, usage) in &mut usages {
            if let Some(known) = usual.get(key).filter(|known| admits(known, usage)) {
                usage.scopes.0.retain(|scope, used| !known.scopes.covers(scope, used));
            }
        }
        apart.extend(join(&category, &usages, &members));
    }
    (join(&CallCategory::Usual, &usual, &members), apart)
}

/// Whether the conditions drafted for one usage would let the arguments of another through.
fn admits(known: &ActionUsage, other: &ActionUsage) -> bool {
    let mut both = known.arguments.clone();
    both.merge(&other.arguments);
    let wider = both.conditions(&known.action, true);
    (known.writes || !other.writes)
        && known.arguments.conditions(&known.action, false).iter().all(|it| wider.contains(it))
}

fn peers(usages: &UsageMap) -> PeerGroups {
    let mut actions = BTreeMap::<&Principal, Vec<UsedAction>>::new();
    usages.keys().for_each(|(party, action)| actions.entry(party).or_default().push(action.clone()));
    let mut peers = PeerGroups::new();
    for (party, actions) in actions {
        peers.entry((party.type_name, actions)).or_default().push(party.clone());
    }
    peers
}

/// For each action of each peer group, the keys of its members' usage.
fn shared(peers: &PeerGroups) -> impl Iterator<Item = Vec<(Principal, UsedAction)>> {
    let keys = |action: &UsedAction, parties: &[Principal]| {
        parties.iter().map(|party| (party.clone(), action.clone())).collect()
    };
    peers.iter().flat_map(move |((_, actions), parties)| actions.iter().map(move |action| keys(action, parties)))
}

/// A party that was seen with one file of a folder gets the folder, if its peers use others there.
fn share_folders(usages: &mut UsageMap, peers: &PeerGroups) {
    for keys in shared(peers) {
        let scopes: BTreeSet<_> =
            keys.iter().filter_map(|key| usages.get(key)).flat_map(|usage| usage.scopes.0.keys().cloned()).collect();
        let mut files = BTreeMap::<&str, usize>::new();
        for folder in scopes.iter().filter_map(ResourceScope::folder_of_file) {
            *files.entry(folder).or_default() += 1;
        }
        for key in &keys {
            let Some(ActionUsage { scopes: own, .. }) = usages.get_mut(key) else { continue };
            let seldom = own.0.iter().filter(|(_, used)| used.count < USES_OF_OWN_FILE);
            let seldom = seldom.filter_map(|(scope, _)| scope.folder_of_file());
            let is_shared = |folder: &&str| {
                files.get(*folder).is_some_and(|files| *files > 1) || scopes.contains(&ResourceScope::folder(folder))
            };
            let folders: Vec<_> = seldom.filter(is_shared).map(ResourceScope::folder).collect();
            folders.into_iter().for_each(|folder| own.widen(folder));
        }
    }
}

fn take_rare_writes(usages: &mut UsageMap, peers: &PeerGroups, min_writes: u64) -> UsageMap {
    let mut rare = UsageMap::new();
    for keys in shared(peers) {
        let mut uses = BTreeMap::<ResourceScope, u64>::new();
        for (scope, used) in keys.iter().filter_map(|key| usages.get(key)).flat_map(|usage| &usage.scopes.0) {
            *uses.entry(scope.clone()).or_default() += used.count;
        }
        for key in keys {
            let Some(usage) = usages.get_mut(&key).filter(|usage| usage.writes) else { continue };
            let is_rare = |scope: &ResourceScope| uses.get(scope).is_some_and(|uses| *uses < min_writes);
            let taken = usage.scopes.0.extract_if(.., |scope, _| is_rare(scope)).collect();
            rare.insert(key, ActionUsage { scopes: ScopeSet(taken), ..usage.clone() });
        }
    }
    rare
}

/// A party that ran several of the file utilities gets them all, for reading or for writing as it used them.
fn add_file_utilities(usual: &mut UsageMap, rare: &mut UsageMap) {
    let utilities: BTreeSet<_> = coding::file_utilities().collect();
    let has_enough = |usage: &ActionUsage| {
        usage.scopes.0.keys().filter(|scope| utilities.contains(scope)).count() >= coding::UTILITIES_FOR_ALL
    };
    let readers =
        usual.iter().filter(|((_, action), usage)| action.kind == UsageKind::ReadingProgram && has_enough(usage));
    let readers: BTreeSet<_> = readers.map(|((party, _), _)| party.clone()).collect();
    for (key @ (party, action), usage) in usual {
        if !readers.contains(party) {
            continue;
        }
        let added = match action.kind {
            UsageKind::ReadingProgram => coding::file_utilities().collect(),
            UsageKind::WritingProgram if !usage.scopes.0.is_empty() => Vec::from_iter(coding::file_changers()),
            _ => continue,
        };
        for scope in added {
            let used = rare.get_mut(key).and_then(|rare| rare.scopes.0.remove(&scope));
            usage.scopes.0.entry(scope).or_insert(used.unwrap_or(ScopeUsage::NONE));
        }
    }
}

fn join(category: &CallCategory, usages: &UsageMap, members: &GroupMembers) -> Vec<SuggestedPermit> {
    let mut users = BTreeMap::<_, BTreeSet<&Principal>>::new();
    for ((party, action), usage) in usages {
        for scope in usage.scopes.0.keys() {
            users.entry((party.type_name, action, scope)).or_default().insert(party);
        }
    }
    let mut reached = BTreeMap::<_, BTreeSet<ResourceScope>>::new();
    for ((_, action, scope), parties) in users {
        reached.entry((parties, action, &scope.type_name)).or_default().insert(scope.clone());
    }
    let mut permits = BTreeMap::<_, SuggestedPermit>::new();
    for ((parties, action, _), scopes) in reached {
        let own: Vec<_> = parties.iter().filter_map(|party| usages.get(&((*party).clone(), action.clone()))).collect();
        let Some(first) = own.first() else { continue };
        let mut arguments = ObservedArguments::default();
        own.iter().for_each(|usage| arguments.merge(&usage.arguments));
        let writes = own.iter().any(|usage| usage.writes);
        let mut conditions = arguments.conditions(&first.action, *category != CallCategory::Usual);
        conditions
            .extend((!writes && !first.action.write_if.is_empty()).then(|| "action in Action::\"read\"".to_owned()));
        conditions.extend(action.conditions());
        let uses: Vec<_> =
            scopes.iter().flat_map(|scope| own.iter().filter_map(move |usage| usage.scopes.0.get(scope))).collect();
        let permit =
            permits.entry((parties.clone(), writes, scopes.clone(), conditions.clone())).or_insert_with(|| {
                let parties = parties.into_iter().cloned().collect();
                SuggestedPermit {
                    category: category.clone(),
                    groups: members.groups_for(&parties),
                    parties,
                    actions: Vec::new(),
                    scopes,
                    conditions,
                    writes,
                    uses: 0,
                    span: first.span,
                    samples: Vec::new(),
                }
            });
        permit.actions.push(action.id.clone());
        permit.span = own.iter().fold(permit.span, |span, usage| (span.0.min(usage.span.0), span.1.max(usage.span.1)));
        permit.uses += uses.iter().map(|used| used.count).sum::<u64>();
        permit.samples.extend(uses.iter().find_map(|used| used.sample.clone()));
    }
    permits.into_values().collect()
}

/// The members of each group, according to the config and the journal.
struct GroupMembers {
    of_group: BTreeMap<(&'static str, String), BTreeSet<Principal>>,
    of_party: BTreeMap<Principal, BTreeSet<String>>,
}

impl GroupMembers {
    fn new(findings: &FleetUsage, config: &Config) -> Self {
        let agents = config.agents.iter().map(|(id, agent)| ("Agent", id, &agent.groups));
        let mut of_party = findings.groups.clone();
        for (type_name, id, groups) in agents.chain(config.users.iter().map(|(id, user)| ("User", id, &user.groups))) {
            of_party.entry(Principal { type_name, id: id.clone() }).or_default().extend(groups.iter().cloned());
        }
        // A policy that names a group which the config's list lacks would not load.
        if let Some(declared) = &config.groups {
            for groups in of_party.values_mut() {
                groups.retain(|group| declared.contains(group));
            }
        }
        let mut of_group = BTreeMap::<_, BTreeSet<Principal>>::new();
        for (party, group) in of_party.iter().flat_map(|(party, groups)| groups.iter().map(move |group| (party, group)))
        {
            of_group.entry((party.type_name, group.clone())).or_default().insert(party.clone());
        }
        Self { of_group, of_party }
    }

    /// A group is named only if each of its members did the same, so nobody gains what they never used.
    fn groups_for(&self, parties: &BTreeSet<Principal>) -> Vec<String> {
        let (mut groups, mut covered) = (Vec::new(), BTreeSet::<&Principal>::new());
        for party in parties {
            if covered.contains(party) {
                continue;
            }
            let own = self.of_party.get(party).into_iter().flatten();
            let own = own.filter_map(|group| Some((group, self.of_group.get(&(party.type_name, group.clone()))?)));
            let fitting = own.filter(|(_, members)| members.is_subset(parties));
            let Some((group, members)) = fitting.max_by_key(|(_, members)| members.len()) else { return Vec::new() };
            groups.push(group.clone());
            covered.extend(members);
        }
        if groups.len() < parties.len() { groups } else { Vec::new() }
    }
}
