//! From each party's habits to a few permits, by joining what is the same.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;
use toolgate_core::config::Config;

use super::arguments::Arguments;
use super::evidence::{Findings, Habit, Principal, Sample, Standing};
use super::scopes::{Scope, Scopes};

/// A party that used one file this often is taken to need just that one.
const USES_OF_OWN_FILE: u64 = 5;

pub struct Permit {
    pub standing: Standing,
    /// All of one type.
    pub parties: BTreeSet<Principal>,
    /// The groups whose members of that type are exactly the parties, or none.
    pub groups: Vec<String>,
    pub actions: Vec<String>,
    /// All of one type.
    pub scopes: BTreeSet<Scope>,
    pub conditions: Vec<String>,
    pub writes: bool,
    pub uses: u64,
    pub span: (Timestamp, Timestamp),
    pub samples: Vec<Rc<Sample>>,
}

type Habits = BTreeMap<(Principal, String), Habit>;
/// By type and the actions that they use. Such parties seem to have one job.
type Peers = BTreeMap<(&'static str, Vec<String>), Vec<Principal>>;

/// The permits to enforce, and those that are set apart.
pub fn permits(findings: &Findings, config: &Config, min_writes: u64) -> (Vec<Permit>, Vec<Permit>) {
    let of = |wanted: &Standing| -> Habits {
        let habits = findings.habits.iter().filter(|((standing, ..), _)| standing == wanted);
        habits.map(|((_, party, action), habit)| ((party.clone(), action.clone()), habit.clone())).collect()
    };
    let mut usual = of(&Standing::Usual);
    let peers = peers(&usual);
    share_folders(&mut usual, &peers);
    let rare = take_rare_writes(&mut usual, &peers, min_writes);
    let members = Members::new(findings, config);
    let mut apart = join(&Standing::RareWrite, &rare, &members);
    for standing in [Standing::Tainted, Standing::Refused, Standing::Failed, Standing::Broad] {
        let mut habits = of(&standing);
        for (key, habit) in &mut habits {
            if let Some(known) = usual.get(key).filter(|known| admits(known, habit)) {
                habit.scopes.0.retain(|scope, used| !known.scopes.covers(scope, used));
            }
        }
        apart.extend(join(&standing, &habits, &members));
    }
    (join(&Standing::Usual, &usual, &members), apart)
}

/// Whether the conditions drafted for one habit would let the arguments of another through.
fn admits(known: &Habit, other: &Habit) -> bool {
    let mut both = known.arguments.clone();
    both.merge(&other.arguments);
    let wider = both.conditions(&known.action, true);
    (known.writes || !other.writes)
        && known.arguments.conditions(&known.action, false).iter().all(|it| wider.contains(it))
}

fn peers(habits: &Habits) -> Peers {
    let mut actions = BTreeMap::<&Principal, Vec<String>>::new();
    habits.keys().for_each(|(party, action)| actions.entry(party).or_default().push(action.clone()));
    let mut peers = Peers::new();
    actions
        .into_iter()
        .for_each(|(party, actions)| peers.entry((party.type_name, actions)).or_default().push(party.clone()));
    peers
}

/// The keys of the habits that peers have with each of their actions.
fn shared(peers: &Peers) -> impl Iterator<Item = Vec<(Principal, String)>> {
    let keys =
        |action: &String, parties: &[Principal]| parties.iter().map(|party| (party.clone(), action.clone())).collect();
    peers.iter().flat_map(move |((_, actions), parties)| actions.iter().map(move |action| keys(action, parties)))
}

/// A party that was seen with one file of a folder gets the folder, if its peers use others there.
fn share_folders(habits: &mut Habits, peers: &Peers) {
    for keys in shared(peers) {
        let scopes: BTreeSet<_> =
            keys.iter().filter_map(|key| habits.get(key)).flat_map(|habit| habit.scopes.0.keys().cloned()).collect();
        let mut files = BTreeMap::<&str, usize>::new();
        scopes.iter().filter_map(Scope::folder_of_file).for_each(|folder| *files.entry(folder).or_default() += 1);
        for key in &keys {
            let Some(Habit { scopes: own, .. }) = habits.get_mut(key) else { continue };
            let seldom = own
                .0
                .iter()
                .filter(|(_, used)| used.count < USES_OF_OWN_FILE)
                .filter_map(|(scope, _)| scope.folder_of_file());
            let is_shared = |folder: &&str| {
                files.get(*folder).is_some_and(|files| *files > 1) || scopes.contains(&Scope::folder(folder))
            };
            let folders: Vec<_> = seldom.filter(is_shared).map(Scope::folder).collect();
            folders.into_iter().for_each(|folder| own.widen(folder));
        }
    }
}

fn take_rare_writes(habits: &mut Habits, peers: &Peers, min_writes: u64) -> Habits {
    let mut rare = Habits::new();
    for keys in shared(peers) {
        let mut uses = BTreeMap::<Scope, u64>::new();
        for (scope, used) in keys.iter().filter_map(|key| habits.get(key)).flat_map(|habit| &habit.scopes.0) {
            *uses.entry(scope.clone()).or_default() += used.count;
        }
        for key in keys {
            let Some(habit) = habits.get_mut(&key).filter(|habit| habit.writes) else { continue };
            let taken = habit
                .scopes
                .0
                .extract_if(.., |scope, _| uses.get(scope).is_some_and(|uses| *uses < min_writes))
                .collect();
            rare.insert(key, Habit { scopes: Scopes(taken), ..habit.clone() });
        }
    }
    rare
}

fn join(standing: &Standing, habits: &Habits, members: &Members) -> Vec<Permit> {
    let mut users = BTreeMap::<_, BTreeSet<&Principal>>::new();
    for ((party, action), habit) in habits {
        for scope in habit.scopes.0.keys() {
            users.entry((party.type_name, action, scope)).or_default().insert(party);
        }
    }
    let mut reached = BTreeMap::<_, BTreeSet<Scope>>::new();
    for ((_, action, scope), parties) in users {
        reached.entry((parties, action, &scope.type_name)).or_default().insert(scope.clone());
    }
    let mut permits = BTreeMap::<_, Permit>::new();
    for ((parties, action, _), scopes) in reached {
        let own: Vec<_> = parties.iter().filter_map(|party| habits.get(&((*party).clone(), action.clone()))).collect();
        let Some(first) = own.first() else { continue };
        let mut arguments = Arguments::default();
        own.iter().for_each(|habit| arguments.merge(&habit.arguments));
        let writes = own.iter().any(|habit| habit.writes);
        let mut conditions = arguments.conditions(&first.action, *standing != Standing::Usual);
        conditions
            .extend((!writes && !first.action.write_if.is_empty()).then(|| "action in Action::\"read\"".to_owned()));
        let uses: Vec<_> =
            scopes.iter().flat_map(|scope| own.iter().filter_map(move |habit| habit.scopes.0.get(scope))).collect();
        let permit =
            permits.entry((parties.clone(), writes, scopes.clone(), conditions.clone())).or_insert_with(|| {
                let parties = parties.into_iter().cloned().collect();
                Permit {
                    standing: standing.clone(),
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
        permit.actions.push(action.clone());
        permit.span = own.iter().fold(permit.span, |span, habit| (span.0.min(habit.span.0), span.1.max(habit.span.1)));
        permit.uses += uses.iter().map(|used| used.count).sum::<u64>();
        permit.samples.extend(uses.iter().find_map(|used| used.sample.clone()));
    }
    permits.into_values().collect()
}

/// Who is in which group, by the config and by the journal.
struct Members {
    of_group: BTreeMap<(&'static str, String), BTreeSet<Principal>>,
    of_party: BTreeMap<Principal, BTreeSet<String>>,
}

impl Members {
    fn new(findings: &Findings, config: &Config) -> Self {
        let agents = config.agents.iter().map(|(id, agent)| ("Agent", id, &agent.groups));
        let mut of_party = findings.groups.clone();
        for (type_name, id, groups) in agents.chain(config.users.iter().map(|(id, user)| ("User", id, &user.groups))) {
            of_party.entry(Principal { type_name, id: id.clone() }).or_default().extend(groups.iter().cloned());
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
