//! Max-min fair sharing by progressive filling. It knows nothing of networks.

/// A user at rate `r` takes `r * weight` of a resource whose capacity is 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Demand {
    pub resource: u32,
    pub weight: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Resource {
    spare: f64,
    /// The summed weights of the users whose rates still rise.
    rising: f64,
}

/// A solver that keeps its buffers between calls.
#[derive(Debug, Default)]
pub struct FairShare {
    resources: Vec<Resource>,
    rates: Vec<f64>,
    rising: Vec<usize>,
}

impl FairShare {
    /// The rate of each of `users`, each of which demands something. No rate can rise without a lower one falling.
    pub fn solve<'a>(&mut self, users: usize, demands: impl Fn(usize) -> &'a [Demand]) -> &[f64] {
        for demand in (0..users).flat_map(&demands) {
            let index = demand.resource as usize;
            self.resources.resize(self.resources.len().max(index + 1), Resource::default());
            self.resources[index] = Resource { spare: 1.0, rising: 0.0 };
        }
        for demand in (0..users).flat_map(&demands) {
            self.resources[demand.resource as usize].rising += demand.weight;
        }
        self.rates.resize(users, 0.0);
        self.rising.clear();
        self.rising.extend(0..users);
        while !self.rising.is_empty() {
            let mut lowest = f64::INFINITY;
            for &user in &self.rising {
                let limits = demands(user).iter().map(|demand| {
                    let resource = self.resources[demand.resource as usize];
                    resource.spare / resource.rising.max(demand.weight)
                });
                self.rates[user] = limits.fold(f64::INFINITY, f64::min);
                lowest = lowest.min(self.rates[user]);
            }
            // Users within rounding of the lowest limit stop together.
            self.rising.retain(|&user| {
                let stops = self.rates[user] <= lowest * (1.0 + 1e-12);
                for demand in demands(user).iter().filter(|_| stops) {
                    let resource = &mut self.resources[demand.resource as usize];
                    resource.spare -= demand.weight * lowest;
                    resource.rising -= demand.weight;
                }
                !stops
            });
        }
        &self.rates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_rates(users: &[&[(u32, f64)]], expected: &[f64]) {
        let demand = |&(resource, weight): &(u32, f64)| Demand { resource, weight };
        let users: Vec<Vec<_>> = users.iter().map(|u| u.iter().map(demand).collect()).collect();
        let rates = FairShare::default().solve(users.len(), |user| &users[user]).to_vec();
        assert!(rates.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{rates:?}");
    }

    #[test]
    fn equal_users_split_a_resource_equally() {
        assert_rates(
            &[&[(0, 1.0)], &[(0, 1.0)], &[(0, 1.0)], &[(1, 1.0)]],
            &[1. / 3., 1. / 3., 1. / 3., 1.],
        );
    }

    #[test]
    fn what_a_held_back_user_leaves_goes_to_the_others() {
        // Three share resource 0. The one of them on resource 1 leaves two thirds of it.
        let users: &[&[_]] = &[&[(0, 1.0)], &[(0, 1.0)], &[(0, 1.0), (1, 1.0)], &[(1, 1.0)]];
        assert_rates(users, &[1. / 3., 1. / 3., 1. / 3., 2. / 3.]);
    }

    #[test]
    fn weights_scale_what_a_user_takes() {
        assert_rates(&[&[(0, 1.0)], &[(0, 0.25), (1, 1.0)]], &[0.8, 0.8]);
    }

    #[test]
    fn light_users_fill_a_resource_too() {
        assert_rates(&[&[(0, 0.1)], &[(0, 0.4)]], &[2.0, 2.0]);
    }

    #[test]
    fn a_chain_of_bottlenecks_fills_in_order() {
        let users: &[&[_]] =
            &[&[(0, 3.0)], &[(0, 1.0), (1, 1.0)], &[(1, 1.0), (2, 0.4)], &[(2, 1.0)]];
        assert_rates(users, &[0.25, 0.25, 1.0 / 1.4, 1.0 / 1.4]);
    }
}
