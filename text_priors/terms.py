"""Every word that a phrase may hold, in lower case and American spelling. `words.py` adds their derived forms.

Nothing here may describe a person: no symptom, relative, occupation, month, or disease that a scan cannot show.
"""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


GRAMMAR = word_set("""
    a about above across after again against all almost along also although among an and another any apart are around as
    at away be because been before behind being below beneath beside besides between beyond both but by can cannot could
    despite did do does down due during each either elsewhere enough especially even evenly except few for from further
    had has have having here however if in inside instead into is it its just least less lesser many may might more most
    mostly much near nearly neither never nil no none nor not nothing now of off on once only onto or other others
    otherwise out outside over per plus quite rather same several since so some somewhat still such than that the their
    them then there these they this those though through throughout thus to together too toward towards under unlike
    until up upon usually versus very via was well were when where whereas whether which while whilst whose with within
    without x yes yet
""")
UNITS = word_set("mm cm ml cc hu millimeter millimeters centimeter centimeters degrees percent ppm")

# Each of these is a phrase of its own, so they also decide where a sentence is cut.
FINDINGS = word_set("""
    abnormality abscess adenoma adenopathy adhesion agenesis amyloidosis anastomosis aneurysm aneurysmal ankylosis
    apoplexy appendicolith arachnoiditis artifact ascites atelectasis atelectatic atheroma atherosclerotic atresia
    atrophic atrophy avm avulsion bleed blood blooming bulge bulla bullae calcific calcification calcified calculi
    calculus cancer cancerous carcinoid cavitary cavitating cavitation cavity cbf cbv cephalocele cephalohematoma
    cholesteatoma chondromalacia cirrhosis cirrhotic clot coalition coarctation collection component compress
    compression compressive congestion consolidation contusion craniopharyngioma cva cyst cystic cysticercosis deform
    deformation deformity dehiscence demyelinating demyelination dense density descent deviate deviation diffusion
    dilatation dilate dilation dipg disease dislocation displace displacement dissection dissemination distension
    distention distort distortion diverticula diverticulum dnet dva dysgenesis ectasia ectopia edema edematous efface
    effacement effusion emboli embolism embolus emphysema emphysematous empyema encasement enhance enhancement enlarge
    enlargement entrapment erosion eventration extension extravasation extrusion fecalith fibroid fibroids fistula fluid
    foci focus fracture gallstone gbm glioma gliotic goiter haemothorax hamartoma hemoperitoneum hemorrhage hemorrhagic
    hemosiderin hemothorax hernia herniate herniation heterotopia hgg hydatid hydrocephalus hydromyelia hydrosalpinx
    hydroureter hygroma hyperattenuation hyperinflation hypertrophy hypoattenuation hypodensity hysterectomy ich ileus
    impingement infarct infarction infiltrate infiltration infiltrative intense intensity intussusception invade
    invasion involvement ischemia ischemic ivh kyphosis laceration lacune laminectomy lesion leukoaraiosis
    leukodystrophy lgg lipoma lissencephaly listhesis lordosis lucency lumpectomy lymphadenopathies malformation
    malignancy mass mastectomy metastases metastasis metastatic mets microadenoma microbleed moyamoya myeloma myoma
    narrowed narrowing necrosis necrotic neoplasia neoplasm neoplastic neurinoma nodular nodularity nodule obstruct
    obstruction obstructive occlusion opacification opacified opacity osteoma osteophyte osteoporotic otitis pachygyria
    pannus papilledema pcnsl perforation perfusion phlebolith phlegmon pnet pneumatocele pneumatosis pneumobilia
    pneumocephalus pneumomediastinum pneumonia pneumoperitoneum pneumothorax polyp porencephaly progression prolactinoma
    protrusion pseudoresponse pus pyocephalus rcbf rcbv recurrence recurrent reflux relapse resection residual residue
    residuum restrict restriction rupture sah sarcoidosis schizencephaly schwannoma scoliosis sdh seeding seroma shift
    siderosis signal spondylolisthesis spondylotic steal steatosis stenoses stenosis stenotic stone stricture stroke
    subluxation susceptibility swelling swollen syringomyelia syrinx tear teratoma thickening thrombi thrombosed
    thrombotic thrombus torsion toxoplasmosis trapped tuberculoma tuberculosis tumor ulcer ulceration uptake varices
    vasospasm ventriculitis ventriculostomy volvulus
""")
# These make a phrase worth keeping, but are too loose to cut a sentence at.
SIGNS = word_set("""
    air alteration anomaly aplasia aspiration asymmetry attenuation beaking blockage blunting bowing bridging
    bronchogram bruise buckling cage callus catheter change choline clip coil collapse constriction contracture crowding
    damage debris defect degeneration degenerative deposit deposition desiccation destruction device diastasis
    discontinuity disruption drain dysraphism echogenicity effect electrode elevation embolization encroachment
    engorgement exostoses expansion fenestration fixation flap flattening fusion gas graft granulation growth hardware
    heterogeneity honeycombing hyperemia hypermetabolism hypoplasia impaction implant indentation indentations infection
    inflammation injury insult invagination irregularity lactate lacunae laxity leak leakage loosening loss malalignment
    malposition malrotation marking migration mineralization mismatch neovascularity nidus node obliteration
    ossification overgrowth pacemaker pathology paucity peak penumbra plaque pneumatization pooling pressure process
    prolapse prominence prosthesis reaction recanalization recur recurred regrowth regurgitation remnant remodeling
    response reticulation retraction retropulsion rotation sagging scalloping scar scarring screw separation septation
    sequela sequelae shadow shunt sinking sludge spasm spiculation splaying sprain spread spur spurring staining stasis
    stent straightening strain stranding tail tenting tethering thinning tortuosity transformation trapping tube vacuole
    variant vascularity vegetation void washout wedging widening
""")
# With a place, these state a finding: "the ventricles are normal".
STATES = word_set("""
    abnormal abutted aerated affected aligned altered asymmetric asymmetrical atrophied blunted blurred bright bulky
    calcified centered clear collapsed compromised congested crowded dark decreased deficiency depressed depression
    destroyed diminished disproportionate disrupted distended dominant echogenic ectatic elevated empty encased engorged
    engulfed eroded expanded fatty flattened fused hazy heterogeneous hypertrophied hypoplastic impaired impinged
    increased indented indistinct inflamed insufficiency intact involved irregular large lost maintained narrow normal
    obliterated obscured occluded open patent patulous preserved prominent reduced remodeled removed resected shrunken
    slit small spared splayed stable stenosed stretched symmetric symmetrical syndrome thick thickened thin thinned
    thrombosed torn tortuous unchanged unremarkable wide widened
""")
PLACES = word_set("""
    abdomen aca acetabulum achilles acl acromion adenoid aditus adnexa adrenal airway amygdala anal angle ankle annulus
    anterior antrum anus aorta apex apical apices appendix aqueduct arachnoid arch areola arm artery atlas atria atrium
    axilla axis azygos basal base basilar bed biceps bile bladder body bone bony bowel brain brainstem branch breast
    bronchi bronchus bulb bundle bursa calcaneal calcaneus calcar calf callosum calvarium calyceal calyces calyx canal
    canthus capitellum capsule carina carotid cartilage cauda caudal caudate cava cbd cecum cell central centrum
    cerebelli cerebellum cerebri cerebrospinal cerebrum cervix chamber cheek chest chiasm choroid cingulate cingulum
    circle circulation circumflex cistern cisterna claustrum clavicle clinoid clivus coccyx cochlea colliculus collosum
    colon column commissure compartment concha condyle conus convexity cord corona corpus cortex cortices cpa cranium
    cricoid csf cuff cuneus deep deltoid dens dental dentate diaphragm diencephalon diploe disc disk distal dome dorsal
    duct duodenum dura ear elbow endometrium endplate ependyma epididymis epiglottis equina esophagus extremity eye
    eyeball face facet falx fascia fasciculus femur fetal fetus fiber fibrosus fibula filum finger fissure flank flexure
    floor foot foramen foramina forceps forearm fornices fornix fossa fossae fourth fundus galeal gallbladder ganglia
    ganglion genu gland globe globus glottis gluteus groin groove gutter gyri gyrus hamstring hand head heart
    hemidiaphragm hemisphere hemithorax hiatus hila hilum hilus hip hippocampi hippocampus horn humerus hyoid iac ica
    ileum ilium inferior infraspinatus infundibulum insula insulae interstitial interstitium intestine ischium isthmus
    ivc jaw jejunum joint junction kidney knee labrum labyrinth lamina larynx lateral lateralis leg lens lentiform
    ligament limb lingula lingular liver lobe lobule lumen lung lymph magna magnum mammillary mandible marrow masticator
    mastoid mater matrix matter maxilla mca mcl meatus medial mediastinum medulla medullaris membrane meninges menisci
    meniscus mesencephalon mesentery mesial mesocolon metatarsal midbrain middle midline mouth mucosa muscle musculature
    myocardium myometrium nasopharynx navicular neck nerve nigra nipple nose nuclei nucleus obex oblongata occiput
    olecranon omentum operculum optic oral orbit organ orifice ossicle ostium ovarian ovary palate pallidi pallidus
    pancreas parenchyma parotid pars patella patellae pca pcl pedicle peduncle pellucidum pelvis pericardium perineum
    peritoneum peroneal phalanges phalanx pharynx pica pineal pituitary placenta placental plantar planum plate plateau
    pleura plexus pole pons pontine posterior pouch precuneus prostate proximal psoas pterygopalatine pubis pulposus
    pulvinar putamen pylorus quadrant quadriceps radiata radius ramus recess rectum rectus retina retinaculum rib ridge
    rolandic roof root rostral rostrum rotator sac sacrum scalp scaphoid scapula sclera scrotum segment segmental sella
    semiovale septi septum serosa sheath shoulder sigmoid silhouette sinus siphon skeleton skin skull space sphenoid
    sphenoidale spine spleen splenium stalk stem sternum stomach striatum subcarinal subclavian subgaleal submental
    subscapularis substantia sulci sulcus superior supraspinatus sylvian symphysis system talus tectum tegmentum tendon
    tentorii tentorium terminus territory testes testicle testis thalami thalamus thigh third thorax thumb thymus
    thyroid tibia tissue toe tongue tonsil trachea tract tree trigone trochanter trunk tuberculum tuberosity turbinate
    turcica ulna uncus ureter urethra uterine uterus vagina vallecula valve vasculature vault vein vena ventral
    ventricle vermis vertebra vertebrae vertex vesicle vessel vestibule vocal wall white wing wrist
""")
DESCRIPTIONS = word_set("""
    aberrant absence absent abundant abut abutting acceptable accessory accompany accumulation active acute adc
    additional adhere adherent adjacent adjoin advance advanced affect aforementioned again aggressive airspace
    alignment alternate ambient amorphous amount amyloid anaplastic anatomic anatomy annular ap apparent appear
    appearance apposition appreciable appreciably appreciate appropriate approx approximately architectural architecture
    arcuate area arise arising ascending asl aspect associate attach attachment attenuate attenuating attributable
    atypical avascular avid axial background band barrier based becoming benign bi bifurcation big bilateral bilobed
    biopsy birads black block blotchy border borderline bound boundary breakdown bridge brightness brisk broad bubble
    bud bulging bulk burden burr butterfly calcium caliber cap cauliflower cause cave cavum cc cellularity center
    centralized centrally cerebriform certain characteristic characterize chemical chief chronic circular
    circumferential circumscribed cleft close cluster coarse collateral colloid combination commensurate comminuted
    common communicating compare comparison compatible compensated compensatory complete complex complexity complication
    compose composition comprise compromise concave concentrate concentration concentric concern configuration confine
    confirm confluence confluent congenital connect consider considerable consist consistent conspicuous contact contain
    content contiguity contiguous continuity continuous contour contralateral contrast conventional conversion convex
    convincing core coronal correspond cortically course cover coverage craniocaudal creatine crescent crescentic
    cribriform cross crossing cruciate ct cta current curvilinear cytotoxic dce dead debris debulk debulking
    decompression decrease deeper define definite definitive degenerated degree delayed delineate demarcate demonstrate
    demonstration dependent depict depress depth dermoid descending describe designate detect develop development
    developmental devitalized diameter differ different differential difficult diffuse diffusive diffusivity dimension
    direct dirty discontinuous discrete disorganized dispersal disperse dispersion display disproportionately distance
    distant distinct distribute distribution dominance dominant dot doubtful downward drop dsc dumbbell dwi dystrophic
    early eccentric eccentrically echo echoic echotexture ectopic edge eggshell elevate elevation elongated eloquent
    emanate embolic encapsulated encase encompass encroach encysted end engulf entire entrapped envelop envelope
    epicenter epidermoid equivalent equivocal erode erosive essential etiology evidence evident evolution evolve
    evolving ex exaggerated excessive exclude exert exertion exhibit exit exophytic expand expansile expansive
    expansively expect expected explicitly expression extend extending extensive extent external extra extraaxial
    extreme extrinsic extruded facilitated faint fair fashion fat favor favored fdg feature feed fibroglandular fibrotic
    field fill filling fine first five flair flap flat flavum florid flow fluffy fluid focal fold follow foreign form
    formation found four fragment frank free fresh friable frond full fulminant fungal fusiform gad gadolinium garland
    general generalized geographic germinal giant glass global globular good grade gradient gradual gray gre great
    greater greatest gross ground grow grown gyriform half halo hard hazy healed healthy heavily height hemispherical
    heterogenous hiatal high higher highs hole hollow homogeneous homogenous horizontal hypertensive hypoxic
    identifiable identified identify idh ii iii ill image imaging immediate impact impending impinge impression improve
    improvement incidental incidentally incisura include incomplete increase indent indeterminate indicate indication
    indicative induce infectious infective inflammatory influence inner innumerable insertion insinuate integrity
    intensifying interhemispheric interim intermediate intermingle intermix internal interspersed interval intraaxial
    intrinsic invasive involve inward ipsilateral iso isolated iv junctional lack lacunar laminar larger largest late
    laterality lateralized layer lead leave left leftward length level li lie ligamentum like likely limit line linea
    linear lining lipid lipomatous lirads little lobulate lobulation local localize locate location locoregional
    loculated loculation long longitudinal loop lordotic low lower lows lucent lying lytic main maintain major malignant
    manifest manifestation manner margin marginal marginated marked marking massive material mature max maximal maximum
    measurable measure measurement mechanical median metabolic metal metallic mets mid mild mildly miliary millimetric
    mimic mimicking mineralization minimal minor mix mixture moderate morphological morphology mosaic motion mottled mra
    mri mrv mucinous mucoid mucous mucus multicentric multiforme multiple mural mutant myelination myxoid naa narrower
    native nature nearby nearly necrotizing negative neighboring nestled new newly nidal non notable note noteworthy
    noticeable number numerous oa oblique obliterate obscure observable observe observed obstructing obtuse obvious
    occlusive occult occupy occur old older one operative opposite organizing origin originate outer outflow outlet
    outline outpouching outward oval overall overlaid overlap overlapping overlie overlying overt ovoid parallel part
    partial particular passive patch patchy patency pathologic pathological pathway pattern peak pedunculated penetrate
    percutaneous peripheral periphery permeability persist persistent pet petechial phase phenomena physiologic pi
    pilocytic pirads pleomorphic pocket point polypoid poor popcorn portion position positive possibility possible post
    postcontrast posterolateral potential pre precontrast predominance predominant presence present preservation
    presumed previous primarily primary prior probable produce product progress progressive project prolongation
    pronounced proportion proteinaceous protrude proximity pulse punctate push quadrigeminal query questionable radiate
    radiation radiolucent radiopaque radiotherapy rads ragged raised range rapid ratio reach reaching reactive recent
    redemonstrate redemonstration reduce reduction reflect regenerative region regional regress regression regular
    reidentified relate relation relative remain remainder remaining remarkable remnant remote replace represent
    representing resemble resolution resolve resolved respective response rest result retention reticular retract reveal
    right rightward rim rind ring rotate round rt rule saccular sagittal satellite scallop scant scatter sclerotic scope
    second secondary section seen seepage senile separate septa septate sequestered sequestration serous serpentine
    serpiginous sessile severe severity shaggy shallow shape sharp shear sheet short show shown shrink shrinkage shrunk
    side sided sign significant similar simple single sit site situ situate situated sizable size sizeable sized sleeve
    slice slight slit sliver smaller smooth soft solid solitary source span spanning spare sparing sparse spatial
    specific specifically speckle spectroscopy spherical spiculated spindle splay spontaneous sporadic sporadically spot
    spotty stage stark state status stippled stir straddle straighten streak streaky strength stretch striking strip
    strong structural structure subcentimeter subjacent subjected substance substantial subtle subtotal suggest
    suggestive superficial superimposed supply suppressed suppression surface surgery surgical surround surroundings
    suspect suspected suspicion suspicious suv swan swi swirl symmetry tangle target tension tent terminal territorial
    tether texture thecal therapy thickly thickness three tight tiny tip top tortuous total tr trace track tracking
    transependymal transient transit transitional transverse traumatic traverse treat treatment trend triangular trivial
    tubular tumefactive tumoral twelve two type typical uncertain unclear uncommon undergo undergone underlie underlying
    uneven uniform unilateral unlikely unstable unusual upper upward usual vacuo variable variation various vary
    vasogenic vast vertical vi viable vicinal vicinity vii viii visible visibly visualize visualized vivid void volume
    water watershed weak weaker wedge weight weighted who whole whorled widespread width wildtype worrisome worse worsen
    wrap zone
""")

# Stems of the anatomical adjectives (front-al), and the first parts of compounds (fronto-parietal, nephro-lithiasis).
ROOTS = word_set("""
    abdomin acetabul acoust acromi aden adnex alveol ampull amygdal angi anter aort append appendic aqueduct arachn
    arteri arthr articul astr astrocyt ather atlant atri auditor auricul axill axon bili blast brachi bronch bronchiol
    bulb burs calcar callos calvari canalicul capill capsul carcin cardi cardiac carp cavern cec celi cellul centr
    cephal cerebell cerebr cervic chiasm chiasmat cholangi chole cholecyst choledoch chondr chord chori choroid cili
    cistern clavicul clinoid cliv cochle colon condyl corn coron cortic cost crani cutane cyst cyt dendr dent derm
    diaphragmat disc diverticul dors duct duoden dur embol encephal endometri enter ependym epiphys esophag ethm ethmoid
    faci falc falcin fasci femor fibr fibul follicul foramin front gangli ganglion gastr gastroduoden genicul germin
    gingiv gland glandul glen gli glott glute granul gyr hem hemangi hemat hemispher hemosider hepat hil hippocamp humer
    hypophys hyster ile ili infer inguin insul intestin ischi jejun jugul labr labyrinth lacrim lamin laparo laryng
    later lei lemm lenticul lept lesion leuk ligament ligamentum limb lingu lip lith lob lobul lumb lumin lymph
    lymphaden lymphat malleol mamm mammill mandibul mastoid maxill medi mediastin medull melan mening menisc mesencephal
    mesent mesenter mesi mesotheli metacarp metaphys metatars mitr mot mucos muscul my myel myocardi myometri nas nephr
    neur neuron nod nucle occipit ocul odont olfact olig oment oophor opercul ophthalm or orbit oss osse oste ovari
    palat pallid pancreat papill parenchym pariet patell pedicul peduncul pelv perine periton peritone petr petros
    pharyng phleb phren pi pil pine pleur pneum pneumon pont poplite port poster prostat pteri pterion pteryg pub pulmon
    pyel pylor pyramid radi radicul rect ren retic reticul retin rhin rhomb sacr salping sarc scapul schwann scler scrot
    sell semin sensor sept sin sinus skelet sphen sphenoid spher spin splen spondyl stern stri striat sulc super sylvi
    synovi syring tars tect tegment tempor tendin tentori testicul thalam thec thorac thromb thym thyr tibi tonsill
    trabecul trache trigemin trigon trochanter trochle tub tubercul tumor uln umbilic unc ur ureter urethr urin vagin
    valvul vas vascul ven ventr ventricul verm vertebr vesic vestibul viscer xanth zygomat
""")
PREFIXES = word_set("""
    an ante anti bi circum contra de dys ecto endo epi extra hemi hetero holo hydro hyper hypo in infra inter intra ipsi
    iso juxta macro meso micro mid mono multi neo non over pachy pan para peri poly post pre pseudo re retro semi sub
    supra trans tri un under uni
""")

# Words from the lists above that people are also called. They are kept only where they are used as words.
ALSO_NAMES = word_set("""
    among angle arch arm atlas band base bed bi big black block body bone border bound brain branch bridge bright brisk
    broad bud bulb burden burr cage callus can canal cap carina cause cell center centrine chamber cheek cisterna clear
    close colon concha cord core corona cross dark deep dens dense dome dot drop dura dwi each early echo edge eye fair
    fat field fine finger flair flank floor foot four frank free fresh frond full gading garland general glass globe
    good grade gray great gross ground grow half halo hand hard head heart hemal high hilal hilary hole hollow horn hu
    ica junction kidney large late lead lens less level li lie like line little long loop low lower lung magna main
    major marrow mass mater max may melanine mets middle mild minor more new old one oral ossian pars part patch peak
    per pet pi pilar plate plateau point pole pons poor post raised ramus rest rib ridge rim ring roof root round sac
    second sella septi shadow sharp short side sign simple single slight small smooth soft solid space spare spot stage
    stalk stark state stem stern still stone strain strong swan system tail tear thin third tiny tip too top trace track
    tree trunk valve vast vena vi wall water weak wedge well white wide wing
""")
# A name is kept only as part of such a term: "Rathke cleft", "foramen of Monro".
EPONYMS = word_set("""
    ammon arnold baker bankart barrett bochdalek bosniak broca chiari cobb colles crohn dandy douglas duret fazekas
    galen heschl hill hodgkin kerley kernohan labbe liliequist lisfranc luschka magendie meckel meyer modic monro monroe
    morison morton paget pancoast rathke robin rolando rosenmuller sachs schmorl sturge sylvius tarlov thornwaldt
    tornwaldt trolard virchow walker wallerian weber wernicke willis wilms
""")
